#include "threadmill/internal/coroutine_ramp.h"

#include <chrono>

#include "threadmill/timeout.h"

namespace threadmill::internal {
namespace {

// The ramp needs nanoseconds, unless its thread is preempted just then. A longer period would allow
// for a longer preemption, and keep the parameters of a finished coroutine longer.
constexpr std::chrono::milliseconds kRampGracePeriod(100);

}  // namespace

void CoroutineRamp::Enter() {
  const Locked lock(lock_);
  phase_ = Phase::kInBody;
  thread_ = std::this_thread::get_id();
}

void CoroutineRamp::Leave() {
  Slot waiting;
  {
    const Locked lock(lock_);
    phase_ = Phase::kLeaving;
    waiting = waiting_;
  }
  if (waiting) NotifyAfterGracePeriod(waiting);
}

bool CoroutineRamp::IsOnThisStack() {
  const Locked lock(lock_);
  return phase_ == Phase::kInBody && thread_ == std::this_thread::get_id();
}

void CoroutineRamp::NoteReturned() {
  Slot waiting;
  {
    const Locked lock(lock_);
    phase_ = Phase::kReturned;
    waiting.swap(waiting_);
  }
  if (waiting) NotifyOnce(waiting);
}

bool CoroutineRamp::AddListener(Listener& listener) {
  Slot waiting;
  {
    const Locked lock(lock_);
    if (phase_ == Phase::kReturned) return false;
    if (phase_ == Phase::kLeaving && thread_ == std::this_thread::get_id()) return false;
    waiting_ = std::make_shared<std::atomic<Listener*>>(&listener);
    if (phase_ == Phase::kLeaving) waiting = waiting_;
  }
  if (waiting) NotifyAfterGracePeriod(waiting);
  return true;
}

void CoroutineRamp::NotifyOnce(const Slot& slot) {
  if (Listener* const listener = slot->exchange(nullptr)) NotifyOne(*listener);
}

// If the timer cannot be had, the frame waits for the future's first use.
void CoroutineRamp::NotifyAfterGracePeriod(const Slot& slot) {
  SharedAlarm(kRampGracePeriod).Then([slot] { NotifyOnce(slot); }).Detach();
}

}  // namespace threadmill::internal
