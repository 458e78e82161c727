#include "scheduler.h"

#include <algorithm>
#include <map>
#include <optional>

namespace threadmill::internal {
namespace {

// Set on a timer thread, which serves one scheduler all its life.
thread_local const Scheduler* timed_scheduler = nullptr;

}  // namespace

// A scheduled task, from `Add` to `End`.
struct Scheduler::Entry {
  bool periodic() const { return timing.repeat != Repeat::kNo; }

  const Timing timing;
  std::uint64_t id = 0;
  // These belong to whoever disarmed the timer. But until a run begins, `Remove` may take the body
  // under the scheduler's lock.
  Task body = {};
  Reservation reservation = {};
  Deadline due = {};
  // These are guarded by the scheduler's lock.
  std::optional<TimerQueue::Id> timer = {};
  Ticket waiting_ticket = {};
  Ticket queue_ticket = {};
  bool entering_pool = false;
  bool running = false;
  bool withdrawn = false;
};

// One run of an entry, as the pool sees it.
class Scheduler::Turn {
 public:
  Turn(std::shared_ptr<Scheduler> scheduler, EntryPtr entry)
      : scheduler_(std::move(scheduler)), entry_(std::move(entry)) {}

  void operator()(const std::stop_token& stop) {
    if (!scheduler_->BeginRun(*entry_)) return;
    entry_->body.Run(stop);
    again_ = entry_->periodic();  // Unless it threw.
  }

  void OnDone() {
    if (again_) {
      entry_->due = NextRun(entry_->timing, entry_->due, Clock::now());
      scheduler_->Arm(entry_);
    } else {
      scheduler_->End(*entry_, absl::OkStatus());
    }
  }

  void OnDropped(const absl::Status& reason) { scheduler_->End(*entry_, reason); }

  std::uint64_t id() const { return entry_->id; }

 private:
  std::shared_ptr<Scheduler> scheduler_;
  EntryPtr entry_;
  bool again_ = false;
};

absl::StatusOr<TaskLocation> Scheduler::Add(Task body, const Timing& timing) {
  absl::StatusOr<Reservation> reservation = pool_->Reserve();
  if (!reservation.ok()) {
    body.Drop(reservation.status());
    return reservation.status();
  }
  const auto entry = std::make_shared<Entry>(Entry{.timing = timing,
                                                   .body = std::move(body),
                                                   .reservation = *std::move(reservation),
                                                   .due = After(timing.initial_delay)});
  {
    const Locked lock(lock_);
    entry->id = ++last_id_;
    entries_.emplace(entry->id, entry);
  }
  TaskLocation location = {weak_from_this(), {line_, entry->id}};
  Arm(entry);
  return location;
}

void Scheduler::Arm(const EntryPtr& entry) {
  bool banned = false;
  {
    const Locked lock(lock_);
    banned = frozen_ || (entry->periodic() ? periodic_banned_ : delayed_banned_);
    if (!entry->withdrawn && !banned) {
      entry->timer =
          timers_->Schedule(entry->due, [self = shared_from_this(), entry] { self->Fire(entry); });
      entry->running = false;
      ++armed_;
      return;
    }
  }
  End(*entry, absl::CancelledError(banned ? "the executor was shut down" : "the task was removed"));
}

bool Scheduler::Disarm(Entry& entry) {
  if (!entry.timer) return false;
  timers_->Cancel(*entry.timer);
  entry.timer.reset();
  --armed_;
  return true;
}

void Scheduler::Fire(const EntryPtr& entry) {
  timed_scheduler = this;
  {
    const Locked lock(lock_);
    if (frozen_ || !Disarm(*entry)) return;
    entry->entering_pool = true;
  }
  const std::shared_ptr<Scheduler> self = shared_from_this();
  const Ticket waiting =
      pool_->ExecuteWhenRoom(Turn(self, entry), {.reservation = &entry->reservation},
                             [self, entry](const absl::StatusOr<Ticket>& queued) {
                               if (queued.ok()) self->Track(*entry, entry->queue_ticket, *queued);
                             });
  Track(*entry, entry->waiting_ticket, waiting);
}

bool Scheduler::BeginRun(Entry& entry) {
  const Locked lock(lock_);
  entry.entering_pool = false;
  entry.running = true;
  return static_cast<bool>(entry.body);
}

// Notes where an entry waits in the pool, or takes it out if it was withdrawn on the way there.
void Scheduler::Track(Entry& entry, Ticket& field, Ticket ticket) {
  {
    const Locked lock(lock_);
    field = ticket;
    entry.entering_pool = false;
    if (!entry.withdrawn) return;
  }
  pool_->Remove(ticket);
}

// Takes an entry's next run out of the pool if it is waiting there.
Task Scheduler::Withdraw(Entry& entry) {
  Ticket waiting;
  Ticket queued;
  {
    const Locked lock(lock_);
    waiting = entry.waiting_ticket;
    queued = entry.queue_ticket;
  }
  Task turn = pool_->Remove(waiting);
  return turn ? std::move(turn) : pool_->Remove(queued);
}

// The body moves to a new entry, since the old one's turn may be on its way into the pool.
Task Scheduler::Remove(Ticket ticket) {
  if (ticket.line != line_) return pool_->Remove(ticket);
  EntryPtr entry;
  Task taken;
  Task empty_turn;
  {
    const Locked lock(lock_);
    const auto found = entries_.find(ticket.place);
    if (found == entries_.end()) return {};
    entry = found->second;
    if (std::exchange(entry->withdrawn, true) || entry->running) return {};
    taken = Turn(shared_from_this(),
                 std::make_shared<Entry>(Entry{
                     .timing = entry->timing, .body = std::move(entry->body), .withdrawn = true}));
    if (Disarm(*entry)) empty_turn = Turn(shared_from_this(), entry);
  }
  if (!empty_turn) Withdraw(*entry);
  return taken;
}

Duration Scheduler::TimeUntilDue(Ticket ticket) const {
  const Deadline now = Clock::now();
  const Locked lock(lock_);
  const auto found = entries_.find(ticket.place);
  if (found == entries_.end() || !found->second->timer) return {};
  return std::max(found->second->timer->due, now) - now;
}

bool Scheduler::RunOnOwnThread(Ticket ticket) {
  Ticket waiting;
  Ticket queued;
  {
    const Locked lock(lock_);
    const auto found = entries_.find(ticket.place);
    if (found == entries_.end()) return false;
    waiting = found->second->waiting_ticket;
    queued = found->second->queue_ticket;
  }
  const std::shared_ptr<TaskSink> pool = SinkOf(*pool_);
  return pool->RunOnOwnThread(waiting) || pool->RunOnOwnThread(queued);
}

// Tasks move from their timers to the pool, so looking in that order misses none.
absl::StatusOr<std::vector<Ticket>> Scheduler::QueueSnapshot() const {
  std::map<TimerQueue::Id, std::uint64_t> not_in_pool;
  {
    const Locked lock(lock_);
    for (const auto& [id, entry] : entries_) {
      if (entry->withdrawn || !(entry->timer || entry->entering_pool)) continue;
      not_in_pool.emplace(entry->timer.value_or(TimerQueue::Id{.number = id}), id);
    }
  }
  std::vector<std::uint64_t> ids;  // For each task in the pool, that of its entry, or 0.
  absl::StatusOr<std::vector<Ticket>> tickets = pool_->QueueSnapshot([&](Task& task) {
    const Turn* turn = task.target<Turn>();
    ids.push_back(turn != nullptr ? turn->id() : 0);
    return true;
  });
  if (!tickets.ok()) return tickets;
  for (std::size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] != 0) (*tickets)[i] = {line_, ids[i]};
  }
  std::sort(ids.begin(), ids.end());
  for (const auto& [timer, id] : not_in_pool) {
    if (!std::binary_search(ids.begin(), ids.end(), id)) tickets->push_back({line_, id});
  }
  return tickets;
}

void Scheduler::Freeze() {
  const Locked lock(lock_);
  frozen_ = true;
}

std::vector<Task> Scheduler::Ban(bool delayed, bool periodic) {
  std::map<std::pair<Deadline, std::uint64_t>, EntryPtr> disarmed;
  std::vector<EntryPtr> in_pool;
  {
    const Locked lock(lock_);
    delayed_banned_ |= delayed;
    periodic_banned_ |= periodic;
    for (const auto& [id, entry] : entries_) {
      if (!(entry->periodic() ? periodic : delayed)) continue;
      if (Disarm(*entry)) {
        entry->withdrawn = true;
        disarmed.emplace(std::pair(entry->due, id), entry);
      } else if (entry->periodic()) {
        entry->withdrawn = true;
        in_pool.push_back(entry);
      }
    }
  }
  for (const EntryPtr& entry : in_pool) Withdraw(*entry);
  std::vector<Task> tasks;
  tasks.reserve(disarmed.size());
  for (const auto& [time, entry] : disarmed) tasks.emplace_back(Turn(shared_from_this(), entry));
  return tasks;
}

void Scheduler::End(Entry& entry, const absl::Status& verdict) {
  {
    const Locked lock(lock_);
    entries_.erase(entry.id);
  }
  // First, because the body may own the executor, whose destructor waits for every reservation.
  entry.reservation = {};
  if (!entry.body) return;
  if (verdict.ok()) {
    entry.body.Finish();
  } else {
    entry.body.Drop(verdict);
  }
}

bool Scheduler::OwnsCurrentThread() const {
  return timed_scheduler == this || pool_->OwnsCurrentThread();
}

void Scheduler::JoinTimerThread() {
  std::unique_ptr<TimerQueue> timers;
  const Locked lock(lock_);
  timers.swap(timers_);
}

std::int64_t Scheduler::scheduled_count() const {
  const Locked lock(lock_);
  return armed_;
}

}  // namespace threadmill::internal
