// The local pools' tasks: the unfinished ones, the retained results, and their request ids.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "service/backends/local/evicted_task.h"
#include "service/backends/local/local_task.h"
#include "service/jobs/retention.h"
#include "service/model/task_selection.h"

namespace threadmill::service {

// A task's id is the name of the process that accepted it, and a serial number. Of a stored result
// the table keeps only an index entry, and the rest is read from the journal. A result that is too
// old is hidden at once, and evicted soon after. Thread-safe; a task's lock may be held when
// calling it, so it never takes one under its own. It must be held by a `shared_ptr`.
class TaskTable : public std::enable_shared_from_this<TaskTable> {
 public:
  TaskTable(std::string instance, ServiceClock& clock, const Spool& spool)
      : instance_(std::move(instance)), clock_(clock), spool_(spool) {}

  // These three are for start-up, in this order. Results come in the order in which they ended.
  void RestoreTask(std::shared_ptr<LocalTask> task, const journal::Summary& row)
      ABSL_LOCKS_EXCLUDED(mutex_);
  void RestoreResult(const journal::Summary& row, const std::string& lasting_pool_name)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // `first_numbers` has the lowest stored number of each earlier process.
  void UseJournal(journal::Journal& journal,
                  const std::map<std::string, std::uint64_t>& first_numbers)
      ABSL_LOCKS_EXCLUDED(mutex_);

  void SetRetention(const Retention& retention, const Shares& shares) ABSL_LOCKS_EXCLUDED(mutex_);
  std::uint64_t NextNumber() { return ++last_number_; }
  std::string IdOf(std::uint64_t number) const;
  // Adds `task` and returns null, unless it is a repeat: then it answers as `FindRepeat` would.
  absl::StatusOr<TaskRef> Add(std::shared_ptr<LocalTask> task) ABSL_LOCKS_EXCLUDED(mutex_);
  bool MayRetain(std::int64_t size, const std::string& client) ABSL_LOCKS_EXCLUDED(mutex_);
  // For a task that is ending in `state`.
  void Retire(const LocalTask& task, TaskState state, absl::Time end_time)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // The same, for a task whose end the journal has. The table lets go of the task itself.
  void RetireStored(const LocalTask& task, TaskState state, absl::Time end_time, std::int64_t size,
                    bool has_files) ABSL_LOCKS_EXCLUDED(mutex_);
  // From the first call until the second, no result of the task's children is evicted.
  void PinChildren(std::uint64_t parent) ABSL_LOCKS_EXCLUDED(mutex_);
  void UnpinChildren(std::uint64_t parent, const std::string& client) ABSL_LOCKS_EXCLUDED(mutex_);
  // Whether such results take all that retention allows, in the journal or else in memory.
  bool IsFullOfPinned(bool is_stored) const ABSL_LOCKS_EXCLUDED(mutex_);
  // As `NumberedTask::Stop`, also for a task that is not shown yet.
  void Stop(std::uint64_t number, StopCause cause) const ABSL_LOCKS_EXCLUDED(mutex_);
  // What the stored results count for against `retention.disk_size`.
  std::int64_t stored_size() const ABSL_LOCKS_EXCLUDED(mutex_);
  // The bytes of the results that are in the spool.
  std::int64_t spooled_size() const ABSL_LOCKS_EXCLUDED(mutex_);
  std::int64_t spooled_size_of(const std::string& client) const ABSL_LOCKS_EXCLUDED(mutex_);
  // Evicts the oldest such result of the owner that has the most. Returns false if there is none.
  bool EvictFromSpool() ABSL_LOCKS_EXCLUDED(mutex_);

  // These four are as in `Backend`.
  absl::StatusOr<TaskRef> FindRepeat(const Request& request, const absl::Status& otherwise);
  absl::StatusOr<std::shared_ptr<NumberedTask>> Find(const std::string& id,
                                                     const std::string& caller = {}) const;
  absl::StatusOr<Tasks> List(const TaskListing& listing, const std::string& after) const;
  std::int64_t evictions() const { return evictions_; }
  // Visits the tasks that match and are in a state from `lowest` to `highest`, but none that is
  // added meanwhile. It blocks.
  absl::Status ForEach(TaskListing listing, TaskState lowest, TaskState highest,
                       const std::function<void(NumberedTask&)>& visit) const;
  std::vector<std::shared_ptr<LocalTask>> ListUnfinished() const ABSL_LOCKS_EXCLUDED(mutex_);
  void Clear() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  struct Owner;
  struct Entry {
    TaskState state() const { return task ? task->state() : stored_state; }

    std::shared_ptr<LocalTask> task;  // Null for a stored result.
    Owner* owner;
    Deadline retained_since = kNever;
    TaskState stored_state = TaskState::kSucceeded;
    bool has_files = false;
    // The low bits of its parent's number, so that a listing by parent reads few other results.
    std::uint32_t parent = 0;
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
    EvictionOrder order = EvictionOrder::kUndelivered;
    bool is_stored = false;
  };
  // In the order in which they ended.
  struct Results {
    std::deque<Result> queue;
    std::int64_t size = 0;
  };
  // By `EvictionOrder`.
  using AllResults = std::array<Results, static_cast<int>(EvictionOrder::kEvicted)>;
  struct Evicted {
    std::uint64_t number;
    std::string request_id;
    bool is_stored;
  };
  // A named client or the operator. Each has its own request ids, and its share of the retention.
  struct Owner {
    std::string name;
    Retention retention;
    absl::flat_hash_map<std::string, Original> request_ids = {};
    AllResults results = {};
    AllResults stored_results = {};
    std::deque<Evicted> evicted = {};  // Tasks whose `request_id` is kept.
    // The size of each result's payload or output that is in the spool, by number, and their sum.
    absl::btree_map<std::uint64_t, std::int64_t> spooled = {};
    std::int64_t spooled_size = 0;
  };
  using Batch = std::vector<std::shared_ptr<NumberedTask>>;

  Owner& OwnerNamed(const std::string& client) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::optional<std::uint64_t> NumberOf(const std::string& id) const;
  // The next few that match after the number `last`, which it moves on. None means no more.
  absl::StatusOr<Batch> FindNext(const TaskListing& listing, std::uint64_t& last) const
      ABSL_LOCKS_EXCLUDED(mutex_);
  bool IsShown(const Entry& entry) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<NumberedTask> HandleOf(std::uint64_t number, const Entry& entry) const;
  bool IsTooOld(const Entry& entry) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null if no task has the `request_id`.
  absl::StatusOr<TaskRef> FindOriginal(const Owner& owner, const std::string& request_id,
                                       const std::string& fingerprint) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null unless the task of that number still has the `request_id`.
  static Original* RecordOf(Owner& owner, const std::string& request_id, std::uint64_t number);
  // Null if the row has no `request_id`, or a later task has taken that over.
  Original* RestoreRequestId(const journal::Summary& row) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void NoteEnd(const LocalTask& task, TaskState state, absl::Time end_time, Deadline ended)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void RetainStored(Result result, Entry entry, const std::string& request_id,
                    const Lineage& lineage) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Puts a result under retention, unless its parent pins it. Returns false if it is too large,
  // and so has been evicted.
  bool Retain(Owner& owner, const Result& result, const Lineage& lineage)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the task, or null if it has gone already.
  std::shared_ptr<LocalTask> Forget(std::uint64_t number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ForgetStored(std::uint64_t number) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Counts an output that is on disk, and evicts the oldest such results to make room for it.
  void RetainInSpool(Owner& owner, std::uint64_t number, std::int64_t size)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Evicts what is past the limits, and sets a timer for the rest.
  void Evict(Owner& owner, Deadline now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // These two carry out a quota, and lower `next` to the time at which more will be too old.
  Budget::Amount EvictResults(AllResults& all, bool are_stored, const Quota& quota, Deadline now,
                              Deadline& next) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Budget::Amount DropRequestIds(Owner& owner, const Quota& quota, Deadline now, Deadline& next)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ResetSweep() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::string instance_;
  ServiceClock& clock_;
  const Spool& spool_;
  // These three do not change after start-up.
  std::shared_ptr<journal::Reader> reader_;
  std::uint64_t first_number_ = 1;                  // Of this process.
  std::map<std::uint64_t, std::string> instances_;  // Earlier processes, by their first numbers.
  std::atomic<std::uint64_t> last_number_ = 0;
  std::atomic<std::int64_t> evictions_ = 0;

  mutable Mutex mutex_;
  Retention retention_ ABSL_GUARDED_BY(mutex_);
  absl::btree_map<std::uint64_t, Entry> tasks_ ABSL_GUARDED_BY(mutex_);
  Shares shares_ ABSL_GUARDED_BY(mutex_);
  std::map<std::string, Owner> owners_ ABSL_GUARDED_BY(mutex_);
  journal::Journal* journal_ ABSL_GUARDED_BY(mutex_) = nullptr;
  // The results of the children of each parent that waits, by its number.
  absl::flat_hash_map<std::uint64_t, std::vector<Result>> pinned_ ABSL_GUARDED_BY(mutex_);
  std::int64_t pinned_size_ ABSL_GUARDED_BY(mutex_) = 0;
  // The `request_id` of each stored result that has one, by number.
  absl::btree_map<std::uint64_t, std::string> stored_request_ids_ ABSL_GUARDED_BY(mutex_);
  // Small evicted tasks, of which each new task frees one. The thread that allocates tasks then
  // reuses memory that is in its own cache.
  std::deque<std::shared_ptr<LocalTask>> unfreed_ ABSL_GUARDED_BY(mutex_);
  std::int64_t spooled_size_ ABSL_GUARDED_BY(mutex_) = 0;  // Of all owners.
  Deadline sweep_due_ ABSL_GUARDED_BY(mutex_) = kNever;
  ServiceClock::TimerId sweep_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
