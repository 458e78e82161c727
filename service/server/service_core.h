// The whole service but for its servers and its metrics.
#pragma once

#include <cstdint>
#include <memory>

#include "service/api/api.h"
#include "service/backends/local/local_backend.h"

namespace threadmill::service {

// Destroying it stops the tasks that are left, and waits for them. Stored tasks stay stored.
class ServiceCore {
 public:
  // `lease_clock` times durable attempts. It is apart from `clock`, so that a million timers that
  // fall due together cannot keep an attempt running past its lease. It may be null without a
  // database. Both must outlive the core.
  static absl::StatusOr<std::unique_ptr<ServiceCore>> Create(const Config& config,
                                                             ServiceClock& clock,
                                                             ServiceClock* lease_clock);
  ~ServiceCore();

  // Lets the tasks that were found in `data_dir` start. Until then a failure to start the server
  // leaves them untouched.
  void StartStoredTasks() { local_->StartStoredTasks(); }
  // As in `Backend`.
  void BeginExit(Deadline deadline);
  // Once every pool has terminated. As in `LocalBackend`.
  std::int64_t FinishExit() { return local_->FinishExit(); }

  Api& api() { return *api_; }
  std::int64_t lost_follow_up_count() const { return local_->jobs().lost_follow_up_count(); }

 private:
  // Each uses those above it.
  std::unique_ptr<Tracer> tracer_;
  EventBus events_;
  Budget budget_;
  std::unique_ptr<Spool> spool_;
  std::unique_ptr<LocalBackend> local_;
  std::unique_ptr<Backend> durable_;
  std::unique_ptr<PoolRegistry> pools_;
  std::unique_ptr<Api> api_;
};

}  // namespace threadmill::service
