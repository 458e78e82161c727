// Committing many submissions at once.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "service/backends/pool.h"
#include "service/backends/postgres/connection.h"
#include "service/backends/postgres/hints.h"
#include "service/backends/postgres/stored_task.h"
#include "service/backends/postgres/waiter_table.h"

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

// Answers each submission: it is committed, found to be a repeat, or refused. Those of one pool are
// admitted in order.
void Admit(std::span<Submission> submissions, Connection& connection, WaiterTable& waiters,
           Hints& hints);

}  // namespace threadmill::service::postgres
