// Answers this replica's calls from the database.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "service/base/mutex.h"
#include "service/postgres/admission.h"
#include "service/postgres/background_loop.h"
#include "service/postgres/hints.h"
#include "service/postgres/leases.h"
#include "service/postgres/waiter_table.h"
#include "service/tasks/control.h"

namespace threadmill::service::postgres {

// Whatever arrives during one step is handled together in the next, which is what groups commits.
// The hint that a task has ended goes through the same inbox, so it cannot overtake the call that
// will wait for it. Thread-safe, and nothing blocks.
class RequestBatcher final : public BackgroundLoop {
 public:
  RequestBatcher(const std::string& url, Control& control, const Leases& leases, Hints& hints)
      : connection_(url, "calls"), control_(control), leases_(leases), hints_(hints) {}

  void Submit(Submission submission) ABSL_LOCKS_EXCLUDED(mutex_);
  void Find(Lookup lookup) ABSL_LOCKS_EXCLUDED(mutex_);
  void Cancel(Lookup lookup) ABSL_LOCKS_EXCLUDED(mutex_);

  void OnEnded(const std::vector<std::int64_t>& numbers) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnEnded(std::vector<std::shared_ptr<const TaskRow>> results) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnPoolsChanged();

  bool is_up() const { return up_; }
  // Whether the database has stopped answering. Calls are then refused at once.
  bool is_hung() const { return hung_; }

 private:
  struct Inbox {
    std::vector<Submission> submissions;  // The budget limits these.
    std::vector<Lookup> lookups;
    std::vector<Lookup> cancels;
    std::vector<std::int64_t> ended;
    std::vector<std::shared_ptr<const TaskRow>> results;
    std::int64_t result_bytes = 0;
  };

  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);
  Inbox Take() ABSL_LOCKS_EXCLUDED(mutex_);
  void Enqueue(Lookup lookup, std::vector<Lookup> Inbox::* list) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status RequestCancel(const TaskKey& key);
  void DismissFromStoppedPools();

  Connection connection_;
  Control& control_;
  const Leases& leases_;
  Hints& hints_;
  WaiterTable waiters_{connection_};
  Deadline next_poll_;
  std::atomic<bool> up_ = false;
  std::atomic<bool> hung_ = false;
  std::atomic<bool> pools_changed_ = false;

  Mutex mutex_;
  Inbox inbox_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
