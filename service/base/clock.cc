#include "service/base/clock.h"

#include <condition_variable>
#include <mutex>
#include <utility>

#include "absl/time/clock.h"
#include "service/base/status.h"

namespace threadmill::service {
namespace {

class SystemClock final : public ServiceClock {
 public:
  explicit SystemClock(std::unique_ptr<TimerQueue> timers) : timers_(std::move(timers)) {}

  Deadline Now() const override { return Clock::now(); }
  absl::Time WallTime() const override { return absl::Now(); }
  TimerId Schedule(Deadline due, Task task) override {
    return timers_->Schedule(due, std::move(task));
  }
  void Cancel(TimerId id) override {
    if (id != TimerId()) timers_->Cancel(id);
  }
  Deadline BlockUntil(Deadline due) const override { return due; }

 private:
  const std::unique_ptr<TimerQueue> timers_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ServiceClock>> ServiceClock::Create(std::string thread_name) {
  ASSIGN_OR_RETURN(auto timers, TimerQueue::Create(std::move(thread_name)));
  return std::make_unique<SystemClock>(std::move(timers));
}

void ServiceClock::Sleep(Duration span, const std::stop_token& stop) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any stopped;
  for (const Deadline end = After(span); Now() < end && !stop.stop_requested();) {
    stopped.wait_until(lock, stop, BlockUntil(end), [] { return false; });
  }
}

}  // namespace threadmill::service
