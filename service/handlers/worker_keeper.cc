// The keeper threads of a `WorkerHandler`. A worker dies with the thread that started it, so each
// keeper outlives its worker.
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
constexpr std::chrono::seconds kSoundAge(10);
// Once a worker has been ready, attempts wait out a slip. But after this many in a row that fail to
// start or die unused, they would wait for ever.
constexpr int kMostFalseStarts = 3;
constexpr std::size_t kLoggedOutput = 4 * kKiB;

// UNAVAILABLE stands for an exit, which `exit` describes better.
absl::Status Death(const absl::Status& fault, const Exit& exit, const char* when) {
  return absl::UnknownError(
      "the worker " + (absl::IsUnavailable(fault) ? exit.ToString() + when : MessageOf(fault)));
}

}  // namespace

void WorkerHandler::StartKeeper(Slot& slot) {
  absl::StatusOr<Thread> keeper =
      Thread::Start(context_.name + "-keeper", [this, &slot] { Keep(slot); });
  if (keeper.ok()) {
    slot.keeper = *std::move(keeper);
    slot.start_failure.reset();
  } else {
    ++context_.workers->deaths;
    slot.start_failure = {keeper.status(), ""};
  }
}

void WorkerHandler::Keep(Slot& slot) {
  const std::stop_token stop = slot.stop.get_token();
  int failures = 0;
  while (!stop.stop_requested()) {
    const Life life = KeepOne(slot);
    if (life.was_sound) failures = 0;
    if (life.death.ok()) continue;
    failures = std::min(failures + 1, 64);
    Report(slot, life, failures);
    const Lock lock(mutex_);
    changed_.wait_until(mutex_, stop, After(Backoff(kFirstBackoff, kLongestBackoff, failures)),
                        [] { return false; });
  }
}

WorkerHandler::Life WorkerHandler::KeepOne(Slot& slot) {
  const std::stop_token stop = slot.stop.get_token();
  ++context_.workers->starts;
  const absl::StatusOr<std::unique_ptr<WorkerProcess>> started =
      WorkerProcess::Start(config_.program);
  if (!started.ok()) return {.death = started.status()};
  WorkerProcess& worker = **started;
  if (const absl::Status ready = worker.AwaitReady(config_.start_timeout, stop); !ready.ok()) {
    const Exit exit = worker.End(Duration::zero());
    if (stop.stop_requested()) return {.death = absl::OkStatus()};
    return {.death = Death(ready, exit, " before it was ready"), .log = worker.own_log().Read()};
  }

  const Deadline sound_at = After(kSoundAge);
  Publish(slot, worker);
  const bool exited = worker.Tend(stop);
  Life life = {.death = absl::OkStatus(), .was_ready = true};
  absl::Status fault;
  {
    const Lock lock(mutex_);
    const bool dismissed = std::exchange(slot.spent, true);
    changed_.wait(mutex_, [&slot] { return !slot.borrowed; });
    slot.worker = nullptr;
    life.was_sound = slot.served > 0 || Clock::now() >= sound_at;
    fault = slot.fault;
    if (fault.ok() && exited && !dismissed) fault = absl::UnavailableError("exited");
  }
  const Exit exit = worker.End(fault.ok() ? kill_grace_ : Duration());
  if (!fault.ok()) life.death = Death(fault, exit, "");
  life.log = worker.own_log().Read();
  return life;
}

void WorkerHandler::Publish(Slot& slot, WorkerProcess& worker) {
  {
    const Lock lock(mutex_);
    slot.worker = &worker;
    slot.spent = false;
    slot.fault = absl::OkStatus();
    slot.served = 0;
    slot.was_ready = ever_ready_ = true;
    slot.start_failure.reset();
  }
  changed_.notify_all();
  context_.on_warmer();
}

void WorkerHandler::Report(Slot& slot, const Life& life, int failures) {
  const bool persistent = failures >= kMostFalseStarts;
  const bool cannot_start = !life.was_ready || persistent;
  const std::string_view log = life.log;
  ++context_.workers->deaths;
  Log(cannot_start ? Level::kError : Level::kWarning,
      cannot_start ? "a worker cannot start" : "a worker died",
      {{"handler", context_.name},
       {"error", MessageOf(life.death)},
       {"output", log.substr(log.size() - std::min(log.size(), kLoggedOutput))}});
  const Lock lock(mutex_);
  ever_failed_ = true;
  if (ever_ready_ && !persistent) return;
  slot.start_failure = {life.death, life.log};
  changed_.notify_all();
}

}  // namespace threadmill::service
