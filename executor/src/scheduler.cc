#include "scheduler.h"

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
  // These belong to whoever disarmed the timer.
  Task body = {};
  Reservation reservation = {};
  Deadline due = {};
  // These are guarded by the scheduler's lock.
  std::optional<TimerQueue::Id> timer = {};
  Ticket waiting_ticket = {};
  Ticket queue_ticket = {};
  bool withdrawn = false;
};

// One run of an entry, as the pool sees it.
class Scheduler::Turn {
 public:
  Turn(std::shared_ptr<Scheduler> scheduler, EntryPtr entry)
      : scheduler_(std::move(scheduler)), entry_(std::move(entry)) {}

  void operator()(const std::stop_token& stop) {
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

 private:
  std::shared_ptr<Scheduler> scheduler_;
  EntryPtr entry_;
  bool again_ = false;
};

void Scheduler::Add(Task body, FutureState& future, const Timing& timing) {
  absl::StatusOr<Reservation> reservation = pool_->Reserve();
  if (!reservation.ok()) {
    body.Drop(reservation.status());
    return;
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
  future.Locate(weak_from_this(), {.place = entry->id});
  Arm(entry);
}

void Scheduler::Arm(const EntryPtr& entry) {
  {
    const Locked lock(lock_);
    if (!entry->withdrawn && !(entry->periodic() ? periodic_banned_ : delayed_banned_)) {
      entry->timer =
          timers_->Schedule(entry->due, [self = shared_from_this(), entry] { self->Fire(entry); });
      ++armed_;
      return;
    }
  }
  End(*entry, absl::CancelledError("the executor was shut down"));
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
    if (!Disarm(*entry)) return;
  }
  const std::shared_ptr<Scheduler> self = shared_from_this();
  const Ticket waiting =
      pool_->ExecuteWhenRoom(Turn(self, entry), {.reservation = &entry->reservation},
                             [self, entry](const absl::StatusOr<Ticket>& queued) {
                               if (queued.ok()) self->Track(*entry, entry->queue_ticket, *queued);
                             });
  Track(*entry, entry->waiting_ticket, waiting);
}

// Notes where an entry waits in the pool, or takes it out if it was withdrawn on the way there.
void Scheduler::Track(Entry& entry, Ticket& field, Ticket ticket) {
  {
    const Locked lock(lock_);
    field = ticket;
    if (!entry.withdrawn) return;
  }
  pool_->Remove(ticket);
}

// Rules out further runs, and takes the next one out of the pool if it is waiting there.
Task Scheduler::Withdraw(Entry& entry) {
  Ticket waiting;
  Ticket queued;
  {
    const Locked lock(lock_);
    entry.withdrawn = true;
    waiting = entry.waiting_ticket;
    queued = entry.queue_ticket;
  }
  Task turn = pool_->Remove(waiting);
  return turn ? std::move(turn) : pool_->Remove(queued);
}

Task Scheduler::Remove(Ticket ticket) {
  EntryPtr entry;
  {
    const Locked lock(lock_);
    const auto found = entries_.find(ticket.place);
    if (found == entries_.end()) return {};
    entry = found->second;
    entry->withdrawn = true;
    if (Disarm(*entry)) return Turn(shared_from_this(), entry);
  }
  return Withdraw(*entry);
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
        disarmed.emplace(std::pair(entry->due, id), entry);
      } else if (entry->periodic()) {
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
