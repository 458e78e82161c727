// A clock that moves only when a test moves it.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

#include "service/base/clock.h"
#include "tests/support/waiting.h"

namespace threadmill::test {

class ManualClock final : public service::ServiceClock {
 public:
  Deadline Now() const override {
    const std::lock_guard lock(mutex_);
    return now_;
  }
  absl::Time WallTime() const override {
    return absl::UnixEpoch() + absl::FromChrono(Now().time_since_epoch());
  }

  TimerId Schedule(Deadline due, Task task) override {
    const std::lock_guard lock(mutex_);
    return timers_.emplace(TimerId{due, ++last_number_}, std::move(task)).first->first;
  }

  void Cancel(TimerId id) override {
    decltype(timers_)::node_type cancelled;  // Destroyed after the unlock.
    const std::lock_guard lock(mutex_);
    cancelled = timers_.extract(id);
  }

  // A thread that is blocked in the kernel cannot be told of `Advance`, so it keeps looking.
  Deadline BlockUntil(Deadline due) const override {
    if (due == kNever) return kNever;
    const std::lock_guard lock(mutex_);
    last_awaited_ = due;
    return threadmill::After(std::chrono::milliseconds(due <= now_ ? 0 : 1));
  }

  // Fires the timers that fall due, in order, on this thread.
  void Advance(Duration span) {
    std::unique_lock lock(mutex_);
    const Deadline end = now_ + span;
    while (!timers_.empty() && timers_.begin()->first.due <= end) {
      now_ = std::max(now_, timers_.begin()->first.due);
      Task task = std::move(timers_.extract(timers_.begin()).mapped());
      lock.unlock();
      std::exchange(task, {})();
      lock.lock();
    }
    now_ = std::max(now_, end);  // Another thread may have moved it while a timer ran.
  }

  std::size_t timer_count() const {
    const std::lock_guard lock(mutex_);
    return timers_.size();
  }

  // Whether a timer is set for, or a thread blocks until, a time that far from now.
  bool HasDeadline(Duration least, Duration most) const {
    const std::lock_guard lock(mutex_);
    const auto fits = [&](Deadline due) { return due >= now_ + least && due <= now_ + most; };
    return fits(last_awaited_) ||
           std::ranges::any_of(timers_, [&](const auto& timer) { return fits(timer.first.due); });
  }
  [[nodiscard]] bool AwaitDeadline(Duration least, Duration most) const {
    return Eventually([&] { return HasDeadline(least, most); });
  }
  [[nodiscard]] bool AwaitDeadline(Duration span) const { return AwaitDeadline(span, span); }

 private:
  mutable std::mutex mutex_;
  Deadline now_ = Deadline(std::chrono::hours(1));
  mutable Deadline last_awaited_;
  std::uint64_t last_number_ = 0;
  std::map<TimerId, Task> timers_;
};

}  // namespace threadmill::test
