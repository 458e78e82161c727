// Shows other replicas how this replica's running tasks are doing.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "service/backends/postgres/claiming/claim.h"

namespace threadmill::service::postgres {

// A claim, and how much of its attempt is stored.
struct PublishedClaim {
  std::shared_ptr<Claim> claim;
  bool has_thread_name = false;
  OutputExtent extent = {};  // Apart from its size.
  Deadline published_at = {};
};

// Stops the attempts that were cancelled or have lost their claims. For the others, it stores the
// thread's name, the log, the progress and the history, and the output if someone watches that.
// Returns whether it has left some for a later call, so as to keep this one short.
absl::StatusOr<bool> CheckAndPublish(std::span<PublishedClaim*> claims, Connection& connection,
                                     const Context& context);

}  // namespace threadmill::service::postgres
