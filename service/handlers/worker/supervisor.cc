// The supervisor threads of a `WorkerPool`. A worker dies with the thread that started it, so
// each supervisor outlives its worker.
#include <chrono>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "service/base/backoff.h"
#include "service/base/log.h"
#include "service/base/status.h"
#include "service/config/code_files.h"
#include "service/handlers/worker/worker_pool.h"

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
      if (slot.role == Role::kLeaving) {
        JoinGone();
        slot.role = Role::kGone;
        return Plan();
      }
      version = slot.version;
      slot.stop_worker = {};
      stop = slot.stop_worker.get_token();
    }
    for (int failures = 0; !stop.stop_requested();) {
      const WorkerEnd end = RunWorker(slot, *version, stop);
      if (end.was_stable) failures = 0;
      if (end.error.ok()) continue;
      failures = std::min(failures + 1, 64);
      ReportDeath(slot, *version, end, failures);
      version->context.clock.Sleep(Backoff(kFirstBackoff, kLongestBackoff, failures), stop);
    }
  }
}

WorkerPool::WorkerEnd WorkerPool::RunWorker(Slot& slot, WorkerVersion& version,
                                            const std::stop_token& stop) {
  const ServiceClock& clock = version.context.clock;
  ++version.context.workers->starts;
  int index = 0;  // The lowest that no living worker has.
  {
    const Lock lock(mutex_);
    while (!indexes_.insert(index).second) ++index;
    slot.serial = next_serial_++;
  }
  const absl::Cleanup forget = [this, &slot, index] {
    const Lock lock(mutex_);
    indexes_.erase(index);
    slot.pid = 0;
    slot.served = 0;
    slot.wants_recycling = false;
    Plan();
  };
  const Deadline start = clock.Now();
  const std::string file_stamp = CodeStamp(version.config.program);
  const absl::StatusOr<std::unique_ptr<WorkerProcess>> started =
      WorkerProcess::Start(version.config.program, index, clock);
  if (!started.ok()) return {.error = started.status()};
  WorkerProcess& worker = **started;
  {
    const Lock lock(mutex_);
    slot.pid = worker.pid();
    slot.retiring =
        stop.stop_requested();  // So that a rollout replaces it, if it hangs as it loads.
    slot.start_time = clock.WallTime();
  }

  WorkerEnd end;
  if (const absl::Status ready = worker.AwaitReady(version.config.start_timeout, stop);
      ready.ok()) {
    MarkReady(slot, worker, clock.Now() - start, file_stamp + worker.handshake().version);
    version.context.on_workers_changed();
    end = ServeWith(slot, worker, version);
  } else if (const ExitStatus exit = worker.End(Duration::zero()); !stop.stop_requested()) {
    end.error = DescribeFault(ready, exit, " before it was ready");
  }
  end.pid = worker.pid();
  end.log = worker.recent_log();
  return end;
}

WorkerPool::WorkerEnd WorkerPool::ServeWith(Slot& slot, WorkerProcess& worker,
                                            const WorkerVersion& version) {
  const ServiceClock& clock = version.context.clock;
  const Deadline stable_at = clock.After(kStableAge);
  bool exited = worker.CollectLogUntilDismissed();
  WorkerEnd end = {.error = absl::OkStatus(), .was_ready = true};
  absl::Status fault;
  bool has_served = false;
  {
    const Lock lock(mutex_);
    exited &= !std::exchange(slot.retiring, true);
    changed_.wait(mutex_, [&slot] { return !slot.borrower; });
    slot.worker = nullptr;
    has_served = slot.served > 0;
    end.was_stable = has_served || clock.Now() >= stable_at;
    end.lost_tasks = std::exchange(slot.lost_tasks, {});
    fault = slot.fault;
    if (fault.ok() && exited) fault = absl::AbortedError("exited");
  }
  const ExitStatus exit = worker.End(fault.ok() ? version.kill_grace : Duration());
  const bool chose_to_exit =
      absl::IsAborted(fault) && has_served && !exit.signalled && exit.code == 0;
  if (!fault.ok() && !chose_to_exit) end.error = DescribeFault(fault, exit, "");
  return end;
}

void WorkerPool::MarkReady(Slot& slot, WorkerProcess& worker, Duration load_time,
                           std::string code_stamp) {
  const MemoryUse memory = MemoryUse::Of(worker.pid());
  const Lock lock(mutex_);
  slot.fault = absl::OkStatus();
  if (slot.stop_worker.stop_requested()) return worker.Dismiss();
  slot.worker = &worker;
  slot.retiring = slot.has_succeeded = false;
  slot.baseline_data = memory.largest_data;
  slot.was_ready = slot.version->ever_ready = true;
  slot.ready_serial = slot.serial;
  slot.start_failure.reset();
  slot.version->load_time = load_time;
  OnWorkerReady(slot, std::move(code_stamp));
  Plan();
}

void WorkerPool::ReportDeath(Slot& slot, WorkerVersion& version, const WorkerEnd& end,
                             int failures) {
  const bool persistent = failures >= kMostFailedStarts;
  const bool cannot_start = !end.was_ready || persistent;
  const std::string_view log = end.log;
  ++version.context.workers->deaths;
  Log(cannot_start ? Level::kError : Level::kWarning,
      cannot_start ? "a worker cannot start" : "a worker died",
      {{"handler", version.context.name},
       {"pid", end.pid},
       {"tasks", Shortened(absl::StrJoin(end.lost_tasks, " "))},
       {"error", MessageOf(end.error)},
       {"output", log.substr(log.size() - std::min(log.size(), kLoggedOutput))}});
  const Lock lock(mutex_);
  version.ever_failed = true;
  if (slot.stop_worker.stop_requested()) return;
  if (!version.ever_ready || persistent) slot.start_failure = {end.error, end.log};
  if (cannot_start) OnStartFailed(slot, end);
  changed_.notify_all();
}

}  // namespace threadmill::service
