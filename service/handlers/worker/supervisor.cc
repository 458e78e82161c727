#include "service/handlers/worker/supervisor.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "service/base/backoff.h"
#include "service/base/log.h"
#include "service/config/code_files.h"
#include "service/handlers/worker/worker_process.h"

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

Supervisor::Supervisor(Shared& shared, VersionRef version, std::int64_t serial)
    : shared_(shared), version_(*version), state_{std::move(version), serial} {}

bool Supervisor::EnsureThread() {
  if (thread_) return true;
  absl::StatusOr<Thread> started =
      Thread::Start(version_.context.name + "-supervisor", [this] { Run(); });
  if (!started.ok()) {
    ++version_.context.workers->deaths;
    start_failure_ = {started.status()};
    return false;
  }
  thread_ = *std::move(started);
  start_failure_.reset();
  return true;
}

void Supervisor::Stop() {
  state_.is_stopping = true;
  stop_.request_stop();
  if (process_ == nullptr) return;
  state_.phase = Phase::kRetiring;
  // A borrower withdraws the slots that it offers.
  state_.borrower != nullptr ? process_->Wake() : process_->Dismiss();
}

bool Supervisor::Lacks(std::string_view function) const {
  return is_ready() && process_->handshake().Lacks(function);
}

void Supervisor::Lend(const WorkerVersion& borrower) {
  state_.borrower = &borrower;
  record_.task_limit = ExactTaskLimit(version_, record_.served);
}

MemoryUse Supervisor::Measure(Duration interval) {
  const WorkerConfig& config = version_.config;
  const bool may_be_at_limit =
      config.program.memory_limit > 0 && (record_.has_failed || !is_baseline_final_);
  if ((config.max_memory == 0 && !may_be_at_limit) || Clock::now() < measured_at_ + interval) {
    return {};
  }
  measured_at_ = Clock::now();
  const MemoryUse memory = MemoryUse::Of(process_->pid());
  if (record_.has_succeeded && !std::exchange(is_baseline_final_, true)) {
    baseline_data_ = memory.largest_data;
  }
  return memory;
}

// A worker that must go at once is restarted here, like one that died, and needs no successor.
bool Supervisor::Assess(MemoryUse memory) {
  served_ = record_.served;
  const auto [when, cause] = PlanRecycling(version_.config, record_, memory, baseline_data_);
  if (when == Recycling::When::kNever || !is_ready()) return false;
  if (when == Recycling::When::kAtOnce) state_.phase = Phase::kRetiring;
  if (state_.wants_recycling) return false;
  if (cause != nullptr) {
    Log(Level::kInfo, "recycling a worker",
        {{"handler", version_.context.name}, {"pid", pid_}, {"cause", cause}});
  }
  state_.wants_recycling = when == Recycling::When::kOnceSuccessorIsReady;
  return state_.wants_recycling;
}

void Supervisor::TakeBack(absl::Status fault) {
  state_.borrower = nullptr;
  fault_ = std::move(fault);
  if (!fault_.ok()) state_.phase = Phase::kRetiring;
  if (!is_ready()) process_->Dismiss();
}

void Supervisor::Run() {
  for (int failures = 0; !stop_.stop_requested();) {
    const ProcessEnd end = RunProcess();
    if (end.was_stable) failures = 0;
    if (end.error.ok()) continue;
    failures = std::min(failures + 1, 64);
    ReportDeath(end, failures);
    version_.context.clock.Sleep(Backoff(kFirstBackoff, kLongestBackoff, failures),
                                 stop_.get_token());
  }
  const Lock lock(shared_.mutex);
  has_thread_ended_ = true;
  shared_.on_change(this);
}

Supervisor::ProcessEnd Supervisor::RunProcess() {
  const ServiceClock& clock = version_.context.clock;
  ++version_.context.workers->starts;
  record_ = {};
  int index = 0;  // The lowest that no living worker has.
  {
    const Lock lock(shared_.mutex);
    while (!shared_.indexes.insert(index).second) ++index;
    pid_ = 0;
    state_.serial = shared_.versions.NextSerial();
  }
  const absl::Cleanup forget = [this, index] {
    const Lock lock(shared_.mutex);
    shared_.indexes.erase(index);
    served_ = 0;
    state_.phase = Phase::kAbsent;
    shared_.on_change(this);
  };
  const Deadline start = clock.Now();
  const std::string file_stamp = CodeStamp(version_.config.program);
  const auto started = WorkerProcess::Start(version_.config, index, clock);
  if (!started.ok()) return {.error = started.status()};
  WorkerProcess& process = **started;
  {
    const Lock lock(shared_.mutex);
    pid_ = process.pid();
    start_time_ = clock.WallTime();
    state_.phase = Phase::kLoading;
  }

  ProcessEnd end;
  if (const absl::Status ready = process.AwaitReady(stop_.get_token()); ready.ok()) {
    MarkReady(process, clock.Now() - start, file_stamp + process.handshake().version);
    version_.context.on_workers_changed();
    end = AwaitEnd(process);
  } else if (const ExitStatus exit = process.End(Duration::zero()); !stop_.stop_requested()) {
    end.error = absl::UnknownError(WithSandboxNote(
        version_.config.program, MessageOf(DescribeFault(ready, exit, " before it was ready"))));
  }
  end.log = process.recent_log();
  return end;
}

void Supervisor::MarkReady(WorkerProcess& process, Duration load_time, std::string code_stamp) {
  baseline_data_ = MemoryUse::Of(process.pid()).largest_data;
  is_baseline_final_ = false;
  const Lock lock(shared_.mutex);
  fault_ = absl::OkStatus();
  if (state_.is_stopping) return process.Dismiss();
  process_ = &process;
  state_.phase = Phase::kReady;
  state_.was_ready = true;
  start_failure_.reset();
  version_.load_time = load_time;
  shared_.versions.OnWorkerReady(state_.version, state_.serial, std::move(code_stamp),
                                 process.handshake().declaration);
  shared_.on_change(this);
}

Supervisor::ProcessEnd Supervisor::AwaitEnd(WorkerProcess& process) {
  const ServiceClock& clock = version_.context.clock;
  const Deadline stable_at = clock.After(kStableAge);
  process.CollectLogUntilDismissed();
  {
    const Lock lock(shared_.mutex);
    const bool exited = is_ready();  // Only one that is not ready is dismissed.
    state_.phase = Phase::kRetiring;
    shared_.changed.wait(shared_.mutex, [this] { return state_.borrower == nullptr; });
    process_ = nullptr;
    if (fault_.ok() && exited) fault_ = absl::UnavailableError("exited");
  }
  const bool was_stable = record_.served > 0 || clock.Now() >= stable_at;
  const ExitStatus exit = process.End(fault_.ok() ? version_.kill_grace : Duration());
  const bool chose_to_exit = absl::IsUnavailable(fault_) && record_.served > 0 &&
                             record_.lost_tasks.empty() && !exit.signalled && exit.code == 0;
  return {
      .error = fault_.ok() || chose_to_exit ? absl::OkStatus() : DescribeFault(fault_, exit, ""),
      .was_ready = true,
      .was_stable = was_stable};
}

void Supervisor::ReportDeath(const ProcessEnd& end, int failures) {
  const bool persistent = failures >= kMostFailedStarts;
  const bool cannot_start = !end.was_ready || persistent;
  const std::string_view log = end.log;
  ++version_.context.workers->deaths;
  Log(cannot_start ? Level::kError : Level::kWarning,
      cannot_start ? "a worker cannot start" : "a worker died",
      {{"handler", version_.context.name},
       {"pid", pid_},
       {"tasks", Shortened(absl::StrJoin(record_.lost_tasks, " "))},
       {"error", MessageOf(end.error)},
       {"output", log.substr(log.size() - std::min(log.size(), kLoggedOutput))}});
  const StartFailure failure = {end.error, end.log, end.was_ready};
  const Lock lock(shared_.mutex);
  version_.ever_failed = true;
  state_.was_ready = false;
  if (state_.is_stopping) return;
  if (!version_.ever_ready || persistent) start_failure_ = failure;
  if (cannot_start) shared_.versions.OnStartFailed(state_.version, state_.serial, failure);
  shared_.on_change(this);
}

}  // namespace threadmill::service
