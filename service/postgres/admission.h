// Committing many submissions at once.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "service/postgres/connection.h"
#include "service/postgres/hints.h"
#include "service/postgres/stored_task.h"
#include "service/postgres/waiter_table.h"
#include "service/tasks/budget.h"
#include "service/tasks/route.h"

namespace threadmill::service::postgres {

struct Submission {
  std::shared_ptr<StoredTask> task;
  Request request;
  Budget::Charge charge;
  // Null if it can only be a repeat.
  std::shared_ptr<const Route> route = {};
  // Its answer, if it is neither admitted nor a repeat.
  absl::Status refusal = {};
  std::string fingerprint = {};
};

// Answers each submission: it is committed, found to be a repeat, or refused. Those of one pool are
// admitted in order.
void Admit(std::span<Submission> submissions, Connection& connection, WaiterTable& waiters,
           Hints& hints);

}  // namespace threadmill::service::postgres
