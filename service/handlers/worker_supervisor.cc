// The supervisor threads of a `WorkerPool`. A worker dies with the thread that started it, so
// each supervisor outlives its worker.
#include <chrono>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "service/base/backoff.h"
#include "service/base/log.h"
#include "service/base/status.h"
#include "service/handlers/worker_pool.h"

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

// UNAVAILABLE and ABORTED stand for an exit, which `exit` describes better.
absl::Status DescribeFault(const absl::Status& fault, const ExitStatus& exit, const char* when) {
  const bool exited = absl::IsUnavailable(fault) || absl::IsAborted(fault);
  return absl::UnknownError("the worker " + (exited ? exit.ToString() + when : MessageOf(fault)));
}

}  // namespace

void WorkerPool::StartSupervisor(Slot& slot) {
  const HandlerContext& context = slot.version->context;
  absl::StatusOr<Thread> supervisor =
      Thread::Start(context.name + "-supervisor", [this, &slot] { Supervise(slot); });
  if (supervisor.ok()) {
    slot.supervisor = *std::move(supervisor);
    slot.start_failure.reset();
  } else {
    ++context.workers->deaths;
    slot.start_failure = {supervisor.status(), ""};
  }
}

void WorkerPool::Supervise(Slot& slot) {
  while (true) {
    VersionRef version;
    std::stop_token stop;
    {
      const Lock lock(mutex_);
      changed_.wait(mutex_, [&slot] { return slot.removed || slot.version; });
      if (slot.removed) return;
      version = slot.version;
      slot.leave_version = {};
      stop = slot.leave_version.get_token();
    }
    for (int failures = 0; !stop.stop_requested();) {
      const WorkerEnd end = RunWorker(slot, *version, stop);
      if (end.was_stable) failures = 0;
      if (end.error.ok()) continue;
      failures = std::min(failures + 1, 64);
      Report(slot, *version, end, failures);
      version->context.clock.Sleep(Backoff(kFirstBackoff, kLongestBackoff, failures), stop);
    }
  }
}

int WorkerPool::TakeIndex() {
  const Lock lock(mutex_);
  int index = 0;
  while (!indexes_.insert(index).second) ++index;
  return index;
}

WorkerPool::WorkerEnd WorkerPool::RunWorker(Slot& slot, WorkerVersion& version,
                                            const std::stop_token& stop) {
  const ServiceClock& clock = version.context.clock;
  ++version.context.workers->starts;
  const int index = TakeIndex();
  const absl::Cleanup free_index = [this, index] {
    const Lock lock(mutex_);
    indexes_.erase(index);
  };
  const absl::StatusOr<std::unique_ptr<WorkerProcess>> started =
      WorkerProcess::Start(version.config.program, index, clock);
  if (!started.ok()) return {.error = started.status()};
  WorkerProcess& worker = **started;
  if (const absl::Status ready = worker.AwaitReady(version.config.start_timeout, stop);
      !ready.ok()) {
    const ExitStatus exit = worker.End(Duration::zero());
    if (stop.stop_requested()) return {.error = absl::OkStatus()};
    return {.error = DescribeFault(ready, exit, " before it was ready"), .log = worker.own_log()};
  }

  const Deadline stable_at = clock.After(kStableAge);
  MarkReady(slot, worker);
  version.context.on_worker_ready();
  const bool exited = worker.CollectLogUntilDismissed(stop);
  WorkerEnd end = {.error = absl::OkStatus(), .was_ready = true};
  absl::Status fault;
  bool has_served = false;
  {
    const Lock lock(mutex_);
    const bool dismissed = std::exchange(slot.retiring, true);
    changed_.wait(mutex_, [&slot] { return !slot.borrowed; });
    slot.worker = nullptr;
    has_served = slot.served > 0;
    end.was_stable = has_served || clock.Now() >= stable_at;
    fault = slot.fault;
    if (fault.ok() && exited && !dismissed) fault = absl::AbortedError("exited");
  }
  const ExitStatus exit = worker.End(fault.ok() ? version.kill_grace : Duration());
  const bool chose_to_exit =
      absl::IsAborted(fault) && has_served && !exit.signalled && exit.code == 0;
  if (!fault.ok() && !chose_to_exit) end.error = DescribeFault(fault, exit, "");
  end.log = worker.own_log();
  return end;
}

void WorkerPool::MarkReady(Slot& slot, WorkerProcess& worker) {
  const Lock lock(mutex_);
  slot.fault = absl::OkStatus();
  slot.served = 0;
  if (slot.leave_version.stop_requested()) return;
  slot.worker = &worker;
  slot.retiring = false;
  slot.was_ready = slot.version->ever_ready = true;
  slot.start_failure.reset();
  changed_.notify_all();
}

void WorkerPool::Report(Slot& slot, WorkerVersion& version, const WorkerEnd& end, int failures) {
  const bool persistent = failures >= kMostFailedStarts;
  const bool cannot_start = !end.was_ready || persistent;
  const std::string_view log = end.log;
  ++version.context.workers->deaths;
  Log(cannot_start ? Level::kError : Level::kWarning,
      cannot_start ? "a worker cannot start" : "a worker died",
      {{"handler", version.context.name},
       {"error", MessageOf(end.error)},
       {"output", log.substr(log.size() - std::min(log.size(), kLoggedOutput))}});
  const Lock lock(mutex_);
  version.ever_failed = true;
  if ((version.ever_ready && !persistent) || slot.leave_version.stop_requested()) return;
  slot.start_failure = {end.error, end.log};
  changed_.notify_all();
}

}  // namespace threadmill::service
