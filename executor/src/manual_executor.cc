#include "threadmill/manual_executor.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_map.h"
#include "threadmill/internal/backoff_lock.h"

namespace threadmill {

using internal::Locked;

class ManualExecutor::Core final : public internal::TaskSink {
 public:
  explicit Core(Deadline start) : now_(start) {}

  absl::StatusOr<Ticket> Add(Task& task, const internal::Timing& timing) {
    if (!task) return absl::InvalidArgumentError("the task is empty");
    {
      const Locked lock(lock_);
      if (!closed_) {
        const std::uint64_t id = ++last_number_;
        Arm({std::move(task), timing, id}, After(timing.initial_delay, now_));
        return Ticket{line_, id};
      }
    }
    absl::Status refusal = absl::UnavailableError("the manual executor was destroyed");
    task.Drop(refusal);
    return refusal;
  }

  absl::StatusOr<Ticket> Place(Task& task, internal::WhenFull /*when_full*/) override {
    return Add(task, {});
  }
  int Concurrency() const override { return 0; }

  Task Remove(Ticket ticket) override {
    const Locked lock(lock_);
    const auto key = keys_.extract(ticket.place);
    if (key.empty()) return {};
    auto entry = waiting_.extract(key.mapped());
    return entry.empty() ? Task() : std::move(entry.mapped().task);
  }

  Duration TimeUntilDue(Ticket ticket) const override {
    const Locked lock(lock_);
    const auto key = keys_.find(ticket.place);
    return key == keys_.end() ? Duration() : Duration(std::max(key->second.first, now_) - now_);
  }

  // Moves the clock to the first task due by `limit` and runs it; or, with none, to `limit`.
  bool RunNext(Deadline limit) {
    Waiting::node_type next;
    {
      const Locked lock(lock_);
      const bool is_due = !waiting_.empty() && waiting_.begin()->first.first <= limit &&
                          waiting_.begin()->first.first != kNever;
      if (is_due) next = waiting_.extract(waiting_.begin());
      now_ = std::max(now_, is_due ? next.key().first : limit);
    }
    if (next.empty()) return false;
    Entry& entry = next.mapped();
    absl::Cleanup finish = [&] {
      Remove({line_, entry.id});
      entry.task.Finish();
    };
    const internal::ExecutorScope scope(this);
    entry.task.Run({});
    if (entry.timing.repeat == internal::Repeat::kNo) return true;
    std::move(finish).Cancel();
    const Locked lock(lock_);
    if (keys_.contains(entry.id)) {
      const Deadline due = NextRun(entry.timing, next.key().first, now_);
      Arm(std::move(entry), due);
    }
    return true;
  }

  void Close() {
    Waiting dropped;
    const Locked lock(lock_);
    closed_ = true;
    keys_.clear();
    dropped.swap(waiting_);
  }

  Deadline now() const {
    const Locked lock(lock_);
    return now_;
  }

  std::int64_t size() const {
    const Locked lock(lock_);
    return std::ssize(waiting_);
  }

 private:
  struct Entry {
    Task task;
    internal::Timing timing;
    std::uint64_t id;
  };
  using Key = std::pair<Deadline, std::uint64_t>;
  using Waiting = std::map<Key, Entry>;

  void Arm(Entry entry, Deadline due) ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_) {
    const Key key = keys_[entry.id] = {due, ++last_number_};
    waiting_.emplace(key, std::move(entry));
  }

  const std::uint64_t line_ = internal::NewTicketLine();
  mutable internal::BackoffLock lock_;
  Deadline now_ ABSL_GUARDED_BY(lock_);
  Waiting waiting_ ABSL_GUARDED_BY(lock_);
  // By id. A running task is here too, until it is removed.
  absl::flat_hash_map<std::uint64_t, Key> keys_ ABSL_GUARDED_BY(lock_);
  std::uint64_t last_number_ ABSL_GUARDED_BY(lock_) = 0;
  bool closed_ ABSL_GUARDED_BY(lock_) = false;
};

ManualExecutor::ManualExecutor(Deadline start) : core_(std::make_shared<Core>(start)) {}

ManualExecutor::~ManualExecutor() { core_->Close(); }

absl::Status ManualExecutor::Execute(Task task) { return core_->Add(task, {}).status(); }

Deadline ManualExecutor::Now() const { return core_->now(); }

// These copy `core_`, since a task may destroy `this`.
bool ManualExecutor::RunOne() { return std::shared_ptr(core_)->RunNext(Now()); }

std::int64_t ManualExecutor::Advance(Duration span) {
  const std::shared_ptr<Core> core = core_;
  const Deadline end = After(span, Now());
  std::int64_t count = 0;
  while (core->RunNext(std::max(end, core->now()))) ++count;
  return count;
}

std::int64_t ManualExecutor::size() const { return core_->size(); }

absl::StatusOr<internal::TaskLocation> ManualExecutor::Add(Task& task,
                                                           const internal::Timing& timing) {
  const std::shared_ptr<Core> core = core_;
  const absl::StatusOr<Ticket> ticket = core->Add(task, timing);
  if (!ticket.ok()) return ticket.status();
  return internal::TaskLocation{core, *ticket};
}

std::shared_ptr<internal::TaskSink> ManualExecutor::GetTaskSink() { return core_; }

}  // namespace threadmill
