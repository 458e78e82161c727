// The supervisor threads of a `WorkerHandler`. A worker dies with the thread that started it, so
// each supervisor outlives its worker.
#include <chrono>
#include <memory>
#include <utility>

#include "service/base/backoff.h"
#include "service/base/log.h"
#include "service/base/status.h"
#include "service/handlers/worker.h"

namespace threadmill::service {
namespace {

constexpr std::chrono::milliseconds kFirstBackoff(100);
constexpr std::chrono::seconds kLongestBackoff(10);
// A worker that stays ready this long did start properly, even if it never got an attempt.
constexpr std::chrono::seconds kStableAge(10);
// Once some worker has been ready, attempts wait for its replacement even if a start fails. They
// fail instead after this many workers in a row have failed to start or died unused.
constexpr int kMostFailedStarts = 3;
constexpr std::size_t kLoggedOutput = 4 * kKiB;

// UNAVAILABLE stands for an exit, which `exit` describes better.
absl::Status DescribeFault(const absl::Status& fault, const ExitStatus& exit, const char* when) {
  return absl::UnknownError(
      "the worker " + (absl::IsUnavailable(fault) ? exit.ToString() + when : MessageOf(fault)));
}

}  // namespace

void WorkerHandler::StartSupervisor(Slot& slot) {
  absl::StatusOr<Thread> supervisor =
      Thread::Start(context_.name + "-supervisor", [this, &slot] { Supervise(slot); });
  if (supervisor.ok()) {
    slot.supervisor = *std::move(supervisor);
    slot.start_failure.reset();
  } else {
    ++context_.workers->deaths;
    slot.start_failure = {supervisor.status(), ""};
  }
}

void WorkerHandler::Supervise(Slot& slot) {
  const std::stop_token stop = slot.stop.get_token();
  int failures = 0;
  while (!stop.stop_requested()) {
    const WorkerEnd end = RunWorker(slot);
    if (end.was_stable) failures = 0;
    if (end.error.ok()) continue;
    failures = std::min(failures + 1, 64);
    Report(slot, end, failures);
    context_.clock.Sleep(Backoff(kFirstBackoff, kLongestBackoff, failures), stop);
  }
}

WorkerHandler::WorkerEnd WorkerHandler::RunWorker(Slot& slot) {
  const std::stop_token stop = slot.stop.get_token();
  ++context_.workers->starts;
  const absl::StatusOr<std::unique_ptr<WorkerProcess>> started =
      WorkerProcess::Start(config_.program, context_.clock);
  if (!started.ok()) return {.error = started.status()};
  WorkerProcess& worker = **started;
  if (const absl::Status ready = worker.AwaitReady(config_.start_timeout, stop); !ready.ok()) {
    const ExitStatus exit = worker.End(Duration::zero());
    if (stop.stop_requested()) return {.error = absl::OkStatus()};
    return {.error = DescribeFault(ready, exit, " before it was ready"),
            .log = worker.own_log().Read()};
  }

  const Deadline stable_at = context_.clock.After(kStableAge);
  MarkReady(slot, worker);
  const bool exited = worker.CollectLogUntilDismissed(stop);
  WorkerEnd end = {.error = absl::OkStatus(), .was_ready = true};
  absl::Status fault;
  {
    const Lock lock(mutex_);
    const bool dismissed = std::exchange(slot.retiring, true);
    changed_.wait(mutex_, [&slot] { return !slot.borrowed; });
    slot.worker = nullptr;
    end.was_stable = slot.served > 0 || context_.clock.Now() >= stable_at;
    fault = slot.fault;
    if (fault.ok() && exited && !dismissed) fault = absl::UnavailableError("exited");
  }
  const ExitStatus exit = worker.End(fault.ok() ? kill_grace_ : Duration());
  if (!fault.ok()) end.error = DescribeFault(fault, exit, "");
  end.log = worker.own_log().Read();
  return end;
}

void WorkerHandler::MarkReady(Slot& slot, WorkerProcess& worker) {
  {
    const Lock lock(mutex_);
    slot.worker = &worker;
    slot.retiring = false;
    slot.fault = absl::OkStatus();
    slot.served = 0;
    slot.was_ready = ever_ready_ = true;
    slot.start_failure.reset();
  }
  changed_.notify_all();
  context_.on_worker_ready();
}

void WorkerHandler::Report(Slot& slot, const WorkerEnd& end, int failures) {
  const bool persistent = failures >= kMostFailedStarts;
  const bool cannot_start = !end.was_ready || persistent;
  const std::string_view log = end.log;
  ++context_.workers->deaths;
  Log(cannot_start ? Level::kError : Level::kWarning,
      cannot_start ? "a worker cannot start" : "a worker died",
      {{"handler", context_.name},
       {"error", MessageOf(end.error)},
       {"output", log.substr(log.size() - std::min(log.size(), kLoggedOutput))}});
  const Lock lock(mutex_);
  ever_failed_ = true;
  if (ever_ready_ && !persistent) return;
  slot.start_failure = {end.error, end.log};
  changed_.notify_all();
}

}  // namespace threadmill::service
