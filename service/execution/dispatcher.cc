#include "service/backends/dispatcher.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace threadmill::service {

namespace {

AttemptResult Crashed(const std::exception& error) {
  return Failed({.reason = FailureReason::kInternal, .message = error.what()});
}

}  // namespace

class Dispatcher::Session final : public SlotGroup {
 public:
  Session(Dispatcher& dispatcher, Handler& handler, const std::stop_token& shutdown)
      : dispatcher_(dispatcher), handler_(handler), shutdown_(shutdown) {
    const Lock lock(dispatcher_.mutex_);
    opening_ = dispatcher_.openings_.insert(dispatcher_.openings_.end(), {&handler});
    ++dispatcher_.session_count_;
  }

  ~Session() override {
    const Lock lock(dispatcher_.mutex_);
    dispatcher_.openings_.erase(opening_);
    --dispatcher_.session_count_;
  }

  // Returns the attempt that ended last, which has yet to be told so.
  std::shared_ptr<PendingAttempt> Run(std::shared_ptr<PendingAttempt> first) {
    try {
      if (const Attempt* attempt = Start(std::move(first))) handler_.RunMany(*attempt, *this);
    } catch (const std::exception& error) {
      Offer(0, nullptr);
      while (Take() != nullptr) {
      }
      while (!running_.empty()) Finish(*running_.begin()->first, Crashed(error));
    }
    return std::move(last_);
  }

  void Offer(std::int64_t room, std::function<void()> wake_up) override {
    const Lock lock(dispatcher_.mutex_);
    opening_->room = std::max<std::int64_t>(room - std::ssize(opening_->handed_over), 0);
    opening_->wake_up = opening_->room > 0 ? wake_up : nullptr;
  }

  const Attempt* Take() override {
    while (Task entry = NextEntry()) {
      std::shared_ptr<PendingAttempt> pending = std::move(entry.target<AttemptEntry>()->attempt);
      entry.Finish();
      Count({.running = 1});
      if (last_) Complete(*std::exchange(last_, nullptr));
      if (const Attempt* attempt = Start(std::move(pending))) return attempt;
    }
    return nullptr;
  }

  void Finish(const Attempt& attempt, AttemptResult result) override {
    Running ended = std::move(running_.extract(&attempt).mapped());
    dispatcher_.on_signal_(ended.runner->route(), ended.runner->End(std::move(result)));
    OnEnded(std::move(ended.pending));
  }

 private:
  struct Running {
    std::shared_ptr<PendingAttempt> pending;
    AttemptRunner* runner;
  };

  Task NextEntry() {
    {
      const Lock lock(dispatcher_.mutex_);
      if (!opening_->handed_over.empty()) {
        Task entry = std::move(opening_->handed_over.front());
        opening_->handed_over.pop_front();
        return entry;
      }
      if (opening_->room == 0) return {};
      --opening_->room;
    }
    Task entry = dispatcher_.executor_->TakeNextIf([this](Task& next) {
      return next.target<AttemptEntry>()->route->handler.get() == &handler_;
    });
    const Lock lock(dispatcher_.mutex_);
    if (!entry) ++opening_->room;
    return entry;
  }

  const Attempt* Start(std::shared_ptr<PendingAttempt> pending) {
    const auto [runner, due] = pending->StartAttempt(shutdown_);
    const Attempt* const attempt = runner.Begin(due, dispatcher_.may_start_more_);
    if (attempt == nullptr) {
      OnEnded(std::move(pending));
    } else {
      running_[attempt] = {std::move(pending), &runner};
    }
    return attempt;
  }

  // The last is held back, so that a caller who sees its result finds the thread idle.
  void OnEnded(std::shared_ptr<PendingAttempt> pending) {
    if (running_.empty()) {
      last_ = std::move(pending);
    } else {
      Complete(*pending);
    }
  }

  void Complete(PendingAttempt& pending) {
    Count({.running = -1, .completed = 1});
    pending.OnDone();
  }

  void Count(Counts change) {
    const Lock lock(dispatcher_.mutex_);
    dispatcher_.counts_.running += change.running;
    dispatcher_.counts_.completed += change.completed;
  }

  Dispatcher& dispatcher_;
  Handler& handler_;
  const std::stop_token& shutdown_;
  std::list<Opening>::iterator opening_;
  absl::flat_hash_map<const Attempt*, Running> running_;
  std::shared_ptr<PendingAttempt> last_;
};

void AttemptEntry::operator()(const std::stop_token& shutdown) { dispatcher->Run(*this, shutdown); }

void Dispatcher::Run(AttemptEntry& entry, const std::stop_token& shutdown) {
  OnQueued();  // The task behind this one may be for a session.
  Handler& handler = *entry.route->handler;
  if (handler.width() > 1) {
    entry.attempt = Session(*this, handler, shutdown).Run(std::move(entry.attempt));
    return;
  }
  const auto [runner, due] = entry.attempt->StartAttempt(shutdown);
  const Attempt* const attempt = runner.Begin(due, may_start_more_);
  if (attempt == nullptr) return;
  AttemptResult result;
  try {
    result = handler.Run(*attempt);
  } catch (const std::exception& error) {
    result = Crashed(error);
  }
  on_signal_(*entry.route, runner.End(std::move(result)));
}

bool Dispatcher::TryHandOver(Task& entry) {
  if (session_count_ == 0) return false;
  const Handler& handler = *entry.target<AttemptEntry>()->route->handler;
  const PoolStats stats = executor_->Stats();
  const bool has_spare_thread =
      stats.active_count < stats.limit &&
      (stats.active_count < stats.pool_size || stats.pool_size < stats.settings.core_size);
  if (stats.settings.paused || stats.pool_size > stats.settings.max_size ||
      stats.active_count > stats.limit || stats.queue_depth + stats.blocked_task_count > 0 ||
      (has_spare_thread && !handler.fills_threads())) {
    return false;
  }
  const Lock lock(mutex_);
  Opening* roomiest = nullptr;
  for (Opening& opening : openings_) {
    if (opening.handler != &handler || opening.room <= (roomiest ? roomiest->room : 0)) continue;
    roomiest = &opening;
  }
  if (roomiest == nullptr) return false;
  --roomiest->room;
  roomiest->handed_over.push_back(std::move(entry));
  if (roomiest->wake_up != nullptr) std::exchange(roomiest->wake_up, nullptr)();
  return true;
}

void Dispatcher::OnQueued() {
  if (session_count_ == 0) return;
  const Lock lock(mutex_);
  for (Opening& opening : openings_) {
    if (opening.wake_up != nullptr) std::exchange(opening.wake_up, nullptr)();
  }
}

Dispatcher::Counts Dispatcher::counts() const {
  const Lock lock(mutex_);
  Counts counts = counts_;
  for (const Opening& opening : openings_) counts.room += opening.room;
  return counts;
}

}  // namespace threadmill::service
