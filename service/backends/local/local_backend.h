// Tasks that live and die with this process: the unfinished ones, and the retained results.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "service/backends/backend.h"
#include "service/backends/local/evicted_task.h"
#include "service/backends/local/local_scheduler.h"
#include "service/backends/local/local_task.h"

namespace threadmill::service {

// A task's id is this process's name and a serial number. A result that is too old is hidden at
// once, and evicted soon after. Thread-safe; a task's lock may be held when calling it, so it never
// takes one.
class LocalBackend final : public Backend, public std::enable_shared_from_this<LocalBackend> {
 public:
  explicit LocalBackend(const BackendContext& context) : context_(context) {}

  absl::StatusOr<std::shared_ptr<Pool>> CreatePool(const std::string& name,
                                                   const PoolConfig& config) override;
  void Configure(const Config& config, const Pools& pools) override;
  absl::StatusOr<TaskRef> FindRepeat(Request& request, const absl::Status& otherwise) override;
  // It is asked last, and explains any id that it did not give.
  bool Owns(const std::string& /*id*/) const override { return true; }
  absl::StatusOr<TaskRef> Find(const std::string& id, TaskHandle::Until until) override;
  absl::StatusOr<TaskRef> Cancel(const std::string& id) override;
  absl::StatusOr<std::int64_t> ApplyToAll(BulkAction action, const TaskSelection& selection,
                                          bool count_only) override;
  // local_rerun.cc
  absl::Status Rerun(const TaskSelection& selection, bool count_only, RerunResult& result) override;
  absl::StatusOr<std::optional<Request>> FindRequest(const std::string& id) override;

  absl::StatusOr<Tasks> List(const TaskListing& listing, const std::string& after) override;
  bool IsUp() const override { return true; }
  std::int64_t evictions() const override { return evictions_; }

  // The bytes of the results that are in the spool.
  std::int64_t spooled_size() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Evicts the oldest result that is in the spool. Returns false if there is none.
  bool EvictFromSpool() ABSL_LOCKS_EXCLUDED(mutex_);

  // The rest is for its pools and tasks.
  const BackendContext& context() const { return context_; }
  ServiceClock& clock() const { return clock_; }
  const std::string& instance() const { return instance_; }
  Spool& spool() const { return context_.spool; }
  // A copy of a pool's name that lasts as long as this does, so that tasks need none of their own.
  const std::string& Intern(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return *pool_names_.insert(name).first;
  }
  std::uint64_t NextNumber() { return ++last_number_; }
  std::string IdOf(std::uint64_t number) const { return absl::StrCat(instance_, "-", number); }
  // Adds `task` and returns null, unless it is a repeat: then it answers as `FindRepeat` would.
  absl::StatusOr<TaskRef> Add(std::shared_ptr<LocalTask> task) ABSL_LOCKS_EXCLUDED(mutex_);
  bool MayRetain(std::int64_t size) const { return size <= largest_retained_; }
  // For a task that is ending in `state`.
  void Retire(const LocalTask& task, TaskState state, absl::Time end_time)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Entry {
    std::shared_ptr<LocalTask> task;
    Deadline retained_since = kNever;
  };
  struct Original {
    std::uint64_t number = 0;
    std::string fingerprint = {};
    // Once it has ended.
    Deadline ended = kNever;
    EvictedTask::Remains remains = {};
  };
  struct Result {
    std::uint64_t number;
    std::int64_t size;
    Deadline ended;
    bool is_small;
  };
  // In the order in which they ended.
  struct Results {
    std::deque<Result> queue;
    std::int64_t size = 0;
  };

  std::optional<std::uint64_t> NumberOf(const std::string& id) const;
  // The next few that match after the number `last`, which it moves on. None means no more.
  std::vector<std::shared_ptr<LocalTask>> FindNext(const TaskListing& listing,
                                                   std::uint64_t& last) const
      ABSL_LOCKS_EXCLUDED(mutex_);
  bool IsTooOld(const Entry& entry) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null if no task has the `request_id`.
  const Original* FindOriginal(const std::string& request_id) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<TaskRef> Repeat(const Original& original, const std::string& request_id,
                                 const std::string& fingerprint) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReleaseRequestId(const LocalTask& task) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the task, or null if it has gone already.
  std::shared_ptr<LocalTask> Forget(std::uint64_t number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Counts an output that is on disk, and evicts the oldest such results to make room for it.
  void RetainInSpool(std::uint64_t number, std::int64_t size) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Evicts what is past the limits, and sets a timer for the rest.
  void Evict(Deadline now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsPastLimits(const Results& results) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns when the next is too old.
  Deadline DropRequestIds(Deadline now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null if there is none.
  std::shared_ptr<LocalTask> TakeUnfreed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ResetSweep() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const BackendContext context_;
  const std::string& instance_ = context_.instance;
  ServiceClock& clock_ = context_.clock;
  const std::shared_ptr<LocalScheduler> scheduler_ =
      std::make_shared<LocalScheduler>(*this, context_);
  AtomicSnapshot<std::vector<std::weak_ptr<Pool>>> pools_;
  Mutex rerunning_;
  std::atomic<std::int64_t> largest_retained_ = 0;
  std::atomic<std::uint64_t> last_number_ = 0;
  std::atomic<std::int64_t> evictions_ = 0;

  mutable Mutex mutex_;
  std::set<std::string> pool_names_ ABSL_GUARDED_BY(mutex_);
  Retention retention_ ABSL_GUARDED_BY(mutex_);
  absl::btree_map<std::uint64_t, Entry> tasks_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<std::string, Original> request_ids_ ABSL_GUARDED_BY(mutex_);
  // By `EvictionOrder`.
  Results delivered_ ABSL_GUARDED_BY(mutex_);
  Results undelivered_ ABSL_GUARDED_BY(mutex_);
  Results unsuccessful_ ABSL_GUARDED_BY(mutex_);
  // Small evicted tasks, of which each new task frees one. The thread that allocates tasks then
  // reuses memory that is in its own cache.
  std::deque<std::shared_ptr<LocalTask>> unfreed_ ABSL_GUARDED_BY(mutex_);
  // Evicted tasks whose `request_id` is kept, by number.
  std::deque<std::pair<std::uint64_t, std::string>> evicted_ ABSL_GUARDED_BY(mutex_);
  // The size of each result's output that is on disk, by number, and their sum.
  absl::btree_map<std::uint64_t, std::int64_t> spooled_ ABSL_GUARDED_BY(mutex_);
  std::int64_t spooled_size_ ABSL_GUARDED_BY(mutex_) = 0;
  Deadline sweep_due_ ABSL_GUARDED_BY(mutex_) = kNever;
  std::optional<ServiceClock::TimerId> sweep_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
