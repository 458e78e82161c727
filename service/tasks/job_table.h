// Every task that can be looked up: the unfinished ones, and the results that are retained.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "service/base/mutex.h"
#include "service/config/config.h"
#include "service/tasks/job.h"
#include "threadmill/timer_queue.h"

namespace threadmill::service {

// A task's id is this process's random name and a serial number. Thread-safe; a job's lock may be
// held when calling it, so it never takes one.
class JobTable {
 public:
  // `timers` must stop before the table is destroyed.
  explicit JobTable(TimerQueue& timers);

  const std::string& instance() const { return instance_; }
  std::uint64_t NextNumber() { return ++last_number_; }
  std::string IdOf(std::uint64_t number) const;
  // Whether `id` is one that another process could have given.
  bool IsForeign(const std::string& id) const;

  // The job that has this `request_id`; null if none has; an error if it was for another request.
  absl::StatusOr<std::shared_ptr<Job>> FindRepeat(const std::string& request_id,
                                                  std::size_t fingerprint)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Adds `job` and returns null, unless `FindRepeat` now has another answer.
  absl::StatusOr<std::shared_ptr<Job>> Add(std::shared_ptr<Job> job, std::size_t fingerprint)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // For a job that is ending in `state`.
  void Retire(const Job& job, TaskState state) ABSL_LOCKS_EXCLUDED(mutex_);

  absl::StatusOr<std::shared_ptr<Job>> Find(const std::string& id) ABSL_LOCKS_EXCLUDED(mutex_);
  // Visits tasks, oldest first, until `visit` returns false. It starts after the task whose id is
  // `page_token`, which may be gone, or at the beginning if that is empty.
  absl::Status Scan(const std::string& page_token, const std::function<bool(const Job&)>& visit)
      ABSL_LOCKS_EXCLUDED(mutex_);

  void SetRetention(const Retention& retention) ABSL_LOCKS_EXCLUDED(mutex_);
  std::int64_t evictions() const { return evictions_; }

 private:
  struct Claim {
    std::shared_ptr<Job> job;
    std::size_t fingerprint;
  };
  struct Result {
    std::uint64_t number;
    std::int64_t size;
    Deadline ended;
  };

  std::optional<std::uint64_t> NumberOf(const std::string& id) const;
  absl::StatusOr<std::shared_ptr<Job>> Repeat(const std::string& request_id,
                                              std::size_t fingerprint)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReleaseRequestId(const Job& job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Forget(std::uint64_t number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Evict(Deadline now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  TimerQueue& timers_;
  const std::string instance_;
  std::atomic<std::uint64_t> last_number_ = 0;
  std::atomic<std::int64_t> evictions_ = 0;

  Mutex mutex_;
  Retention retention_ ABSL_GUARDED_BY(mutex_);
  absl::btree_map<std::uint64_t, std::shared_ptr<Job>> jobs_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Claim> request_ids_ ABSL_GUARDED_BY(mutex_);
  // In the order in which they ended. Nobody is likely to ask again for the delivered ones.
  std::deque<Result> delivered_ ABSL_GUARDED_BY(mutex_);
  std::deque<Result> undelivered_ ABSL_GUARDED_BY(mutex_);
  std::int64_t retained_size_ ABSL_GUARDED_BY(mutex_) = 0;
  std::optional<TimerQueue::Id> sweep_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
