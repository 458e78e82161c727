// Makes the stored tasks that no call does: from SQL, as follow-ups, and on schedules.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>

#include "service/backends/postgres/background_loop.h"
#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"

namespace threadmill::service::postgres {

// Every replica has one, and they take turns under locks in the database. Thread-safe.
class Producer final : public BackgroundLoop {
 public:
  explicit Producer(const Context& context)
      : context_(context), connection_(context.config.url, "producer") {}

  void OnHint(const Hint& hint);

 private:
  using RouteRef = std::shared_ptr<const Route>;

  Deadline Step() override;
  void FollowUpAll(const Replica& replica);
  Deadline TickAll(const Replica& replica);

  // sql_submissions.cc. A bool here says that there may be more to do at once.
  absl::StatusOr<bool> CheckSubmissions(const Replica& replica);
  absl::Status FailStrays(const Replica& replica);
  // stored_follow_ups.cc
  absl::StatusOr<bool> MakeFollowUps(const std::string& handler, const Route& route);
  // stored_schedules.cc. Returns when its next tick is due.
  absl::StatusOr<Deadline> Tick(const Schedule& schedule, Pool& pool, const RouteRef& route);

  const Context& context_;
  Connection connection_;
  std::atomic<bool> has_submissions_ = false;
  std::atomic<bool> has_endings_ = false;
  std::atomic<bool> has_follow_ups_ = false;  // Whether any handler has an `on_end`.
  Deadline next_poll_;
  Deadline next_tick_;
};

}  // namespace threadmill::service::postgres
