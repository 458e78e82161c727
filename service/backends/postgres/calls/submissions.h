// Committing many submissions at once.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "service/backends/postgres/calls/waiter_table.h"
#include "service/backends/postgres/context.h"

namespace threadmill::service::postgres {

struct Submission {
  Request request;
  Budget::Charge charge;
  // These two are null if it can only be a repeat.
  std::shared_ptr<Pool> pool = {};
  std::shared_ptr<const Route> route = {};
  // Its answer, if it is neither admitted nor a repeat.
  absl::Status refusal = {};
  std::string fingerprint = {};
  std::shared_ptr<StoredTask> task = {};
};

// Each submission is committed, found to be a repeat, or refused. Those of one pool are admitted in
// order.
void AnswerSubmissions(std::span<Submission> submissions, Connection& connection,
                       WaiterTable& waiters, const Context& context);

}  // namespace threadmill::service::postgres
