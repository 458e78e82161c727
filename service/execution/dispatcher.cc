#include "service/execution/dispatcher.h"

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace threadmill::service {
namespace {

AttemptResult Crashed(const std::exception& error) {
  return Failed({.reason = FailureReason::kInternal, .message = error.what()});
}

}  // namespace

class Dispatcher::Group final : public SlotGroup {
 public:
  Group(Dispatcher& dispatcher, const Handler& handler)
      : dispatcher_(dispatcher), executor_(*dispatcher.executor_), offer_{handler} {}

  // The thread began with `first`. The attempt that ends last counts as the
  // thread's own task, so a caller who sees its result finds the thread idle. Returns that attempt.
  std::shared_ptr<PendingAttempt> RunOnThread(Handler& handler,
                                              std::shared_ptr<PendingAttempt> first) {
    try {
      if (const Attempt* attempt = Start(std::move(first), /*is_ahead=*/false))
        handler.RunMany(*attempt, *this);
    } catch (const std::exception& error) {
      Offer(0, nullptr);
      while (Take() != nullptr) {
      }
      while (!running_.empty()) Finish(*running_.begin()->first, Crashed(error));
    }
    return std::move(last_);
  }

  void Offer(std::int64_t count, std::function<void()> wake) override {
    if (!std::exchange(is_offering_, count > 0) && count <= 0) return;
    offer_.is_looking = true;
    executor_.UpdateQueue([&] {
      const std::int64_t untaken = std::ssize(offer_.filled) + std::ssize(filled_);
      offer_.wake.swap(wake);
      dispatcher_.slots_->SetFree(offer_, std::max<std::int64_t>(count - untaken, 0));
    });
    offer_.is_looking = false;
  }

  const Attempt* Take() override {
    while (!filled_.empty() || CollectFilled()) {
      std::shared_ptr<PendingAttempt> pending = std::move(AttemptEntry::In(filled_.back()).attempt);
      filled_.back().Finish();
      filled_.pop_back();
      if (last_) Complete(*std::exchange(last_, nullptr));
      if (const Attempt* attempt = Start(std::move(pending), offer_.handler.width() == 1))
        return attempt;
    }
    return nullptr;
  }

  void Finish(const Attempt& attempt, AttemptResult result) override {
    Running ended = std::move(running_.extract(&attempt).mapped());
    dispatcher_.on_signal_(ended.runner->route(), ended.runner->End(std::move(result)));
    OnEnded(std::move(ended.pending));
  }

  bool is_thread_wanted() const override { return offer_.is_thread_wanted; }

  void TakeAhead(std::int64_t most) override {
    filled_ = executor_.TakeIntoSlots(most, [owner = offer_.handler.slot_owner()](Task& task) {
      const AttemptEntry& entry = AttemptEntry::In(task);
      return entry.may_go_ahead && entry.route->handler->slot_owner() == owner;
    });
    std::ranges::reverse(filled_);
  }

  void PutBack(const Attempt& attempt) override {
    const Running unbegun = std::move(running_.extract(&attempt).mapped());
    unbegun.runner->End({.is_unserved = true});
    unbegun.pending->PutBack();
  }

 private:
  struct Running {
    std::shared_ptr<PendingAttempt> pending;
    AttemptRunner* runner;
  };

  bool CollectFilled() {
    if (!offer_.has_filled) return false;
    executor_.UpdateQueue([this] {
      filled_.swap(offer_.filled);
      offer_.has_filled = false;
    });
    std::ranges::reverse(filled_);
    return true;
  }

  const Attempt* Start(std::shared_ptr<PendingAttempt> pending, bool is_ahead) {
    const PendingAttempt::Started started = pending->StartAttempt(executor_.stop_token(), "");
    if (is_ahead) started.runner.GoAhead();
    const Attempt* const attempt = started.runner.Begin(started.due, dispatcher_.may_start_more_);
    if (attempt == nullptr) {
      OnEnded(std::move(pending));
    } else {
      running_[attempt] = {std::move(pending), &started.runner};
    }
    return attempt;
  }

  void OnEnded(std::shared_ptr<PendingAttempt> pending) {
    if (running_.empty()) {
      last_ = std::move(pending);
    } else {
      Complete(*pending);
    }
  }

  void Complete(PendingAttempt& pending) {
    executor_.FinishInSlot();
    pending.OnDone();
  }

  Dispatcher& dispatcher_;
  ThreadPoolExecutor& executor_;
  SlotTable::Offer offer_;
  bool is_offering_ = false;
  std::vector<Task> filled_;  // The next to start is last.
  absl::flat_hash_map<const Attempt*, Running> running_;
  std::shared_ptr<PendingAttempt> last_;
};

void AttemptEntry::operator()(const std::stop_token& shutdown) { dispatcher->Run(*this, shutdown); }

void Dispatcher::Run(AttemptEntry& entry, const std::stop_token& shutdown) {
  Handler& handler = *entry.route->handler;
  if (handler.runs_many()) {
    // The slots may take other functions of its app, which would not keep this handler alive.
    const std::shared_ptr<Handler> kept = entry.route->handler;
    entry.attempt = Group(*this, handler).RunOnThread(handler, std::move(entry.attempt));
    return;
  }
  const PendingAttempt::Started started = entry.attempt->StartAttempt(shutdown, "");
  const Attempt* const attempt = started.runner.Begin(started.due, may_start_more_);
  if (attempt == nullptr) return;
  AttemptResult result;
  try {
    result = handler.Run(*attempt);
  } catch (const std::exception& error) {
    result = Crashed(error);
  }
  on_signal_(*entry.route, started.runner.End(std::move(result)));
}

}  // namespace threadmill::service
