// The slots of a `WorkerHandler`, and lending their workers to attempts.
#include "service/handlers/worker.h"

#include <algorithm>
#include <utility>

namespace threadmill::service {
namespace {

// Ends a worker whose exchange failed, and says what that means for its attempt.
AttemptResult EndAfterFault(WorkerProcess& worker, const absl::Status& error,
                            const Attempt& attempt) {
  const ExitStatus exit = worker.End(Duration::zero());
  if (absl::IsCancelled(error)) return Stopped();
  if (absl::IsOutOfRange(error)) return OutputTooLarge(attempt.output_limit);
  if (absl::IsUnavailable(error)) {
    return Failed({.reason = FailureReason::kWorkerDied,
                   .message = "the worker " + exit.ToString(),
                   .code = exit.code});
  }
  return Failed({FailureReason::kWorkerProtocol, "the worker " + MessageOf(error)});
}

}  // namespace

WorkerHandler::~WorkerHandler() {
  std::list<Slot> leaving;
  {
    const Lock lock(mutex_);
    leaving.swap(slots_);
  }
  for (Slot& slot : leaving) slot.stop.request_stop();
}

void WorkerHandler::AddThread() {
  const Lock lock(mutex_);
  StartSupervisor(slots_.emplace_back());
}

void WorkerHandler::RemoveThread() {
  std::list<Slot> leaving;
  {
    const Lock lock(mutex_);
    // One that is not ready, or else the least recently used. The calling thread has borrowed
    // none, so there is one.
    auto chosen = slots_.end();
    for (auto slot = slots_.begin(); slot != slots_.end(); ++slot) {
      if (slot->borrowed) continue;
      if (chosen == slots_.end() || chosen->is_ready() || !slot->is_ready()) chosen = slot;
    }
    if (chosen == slots_.end()) return;
    leaving.splice(leaving.end(), slots_, chosen);
  }
  changed_.notify_all();  // The slots that are left may all have failed to start.
  leaving.front().stop.request_stop();
}

bool WorkerHandler::IsWarm(int threads) const {
  const Lock lock(mutex_);
  return (ever_ready_ || !ever_failed_) &&
         std::ranges::count(slots_, true, &Slot::was_ready) >= threads;
}

// With no thread, it takes a task to start a worker.
bool WorkerHandler::CanTakeWork() const {
  const Lock lock(mutex_);
  return slots_.empty() || std::ranges::any_of(slots_, &Slot::is_live);
}

AttemptResult WorkerHandler::Run(const Attempt& attempt) {
  AttemptResult result;
  Slot* slot = nullptr;
  while (true) {
    slot = Borrow(attempt, result);
    if (slot == nullptr) return result;
    const absl::Status idle = slot->worker->PrepareForRequest();
    if (idle.ok()) break;
    GiveBack(*slot, /*served=*/false, idle);
  }

  WorkerProcess& worker = *slot->worker;
  worker.RedirectLog(&attempt.log);
  attempt.on_start();
  absl::StatusOr<AttemptResult> reply = worker.Exchange(attempt);
  const absl::Status fault = reply.status();
  result = fault.ok() ? *std::move(reply) : EndAfterFault(worker, fault, attempt);
  worker.RedirectLog(nullptr);
  GiveBack(*slot, /*served=*/true, fault);
  if (std::ssize(result.output) > attempt.output_limit) return OutputTooLarge(attempt.output_limit);
  return result;
}

WorkerHandler::Slot* WorkerHandler::Borrow(const Attempt& attempt, AttemptResult& failure) {
  const Lock lock(mutex_);
  auto ready = slots_.end();
  const auto decided = [&]() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ready = std::ranges::find_if(slots_, &Slot::is_ready);
    if (ready != slots_.end()) return true;
    for (Slot& slot : slots_) {
      if (!slot.supervisor) StartSupervisor(slot);
    }
    return std::ranges::all_of(slots_, [](const Slot& s) { return s.start_failure.has_value(); });
  };
  changed_.wait(mutex_, attempt.stop, decided);
  if (attempt.stop.stop_requested()) {
    failure = Stopped();
  } else if (ready != slots_.end()) {
    ready->borrowed = true;
    slots_.splice(slots_.begin(), slots_, ready);
    return &*ready;
  } else if (slots_.empty()) {
    failure = StartFailed(absl::UnavailableError("the handler has no workers left"));
  } else {
    attempt.log.Append(slots_.front().start_failure->log);
    failure = StartFailed(slots_.front().start_failure->cause);
  }
  return nullptr;
}

void WorkerHandler::GiveBack(Slot& slot, bool served, absl::Status fault) {
  const Lock lock(mutex_);
  slot.borrowed = false;
  slot.served += served ? 1 : 0;
  slot.fault = std::move(fault);
  slot.retiring |= !slot.fault.ok() || (config_.max_tasks > 0 && slot.served >= config_.max_tasks);
  if (slot.retiring) slot.worker->Dismiss();
  changed_.notify_all();
}

}  // namespace threadmill::service
