#include "threadmill/thread_pool_executor.h"

#include <atomic>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "admission_rule.h"
#include "pool_core.h"
#include "threadmill/internal/event.h"

namespace threadmill {

absl::StatusOr<std::unique_ptr<ThreadPoolExecutor>> ThreadPoolExecutor::Create(
    PoolOptions options) {
  const absl::StatusOr<PoolSettings> settings = ResolveSettings(options);
  if (!settings.ok()) return settings.status();
  static std::atomic<int> unnamed_pools = 0;
  if (options.name.empty()) options.name = absl::StrCat("pool-", ++unnamed_pools);
  const bool prestart = options.prestart;
  auto pool = absl::WrapUnique(
      new ThreadPoolExecutor(std::make_shared<internal::PoolCore>(std::move(options), *settings)));
  if (prestart) {
    const absl::StatusOr<int> started = pool->PrestartAllCoreThreads();
    if (!started.ok()) return started.status();
  }
  return pool;
}

ThreadPoolExecutor::ThreadPoolExecutor(std::shared_ptr<internal::PoolCore> core)
    : core_(std::move(core)) {}

ThreadPoolExecutor::~ThreadPoolExecutor() {
  Shutdown();
  if (OwnsCurrentThread()) return;
  AwaitTermination();
  core_->JoinThreads();
}

absl::Status ThreadPoolExecutor::Execute(Task task) {
  static constexpr TaskOptions kDefaults;
  if (core_->TryQueue(task, kDefaults).line != 0) [[likely]] {
    return absl::OkStatus();
  }
  return ApplyPolicy(task, kDefaults, core_->OfferSlowly(task, kDefaults)).status();
}

absl::Status ThreadPoolExecutor::Execute(Task task, const TaskOptions& options) {
  return ApplyPolicy(task, options, core_->Offer(task, options)).status();
}

void ThreadPoolExecutor::ExecuteFor(internal::FutureState& future, Task& task,
                                    const TaskOptions& options) {
  std::weak_ptr<internal::TaskHolder> holder = core_;  // Once admitted, `task` may destroy `this`.
  const absl::StatusOr<Ticket> ticket = ApplyPolicy(task, options, core_->Offer(task, options));
  if (ticket.ok()) future.Locate(std::move(holder), *ticket);
}

// Does what `Offer` left to the caller.
absl::StatusOr<Ticket> ThreadPoolExecutor::ApplyPolicy(Task& task, const TaskOptions& options,
                                                       const Admission& admission) {
  if (admission.status.ok()) return admission.ticket;
  absl::Status verdict;
  switch (admission.policy) {
    case RejectionPolicy::kAbort:
      verdict = admission.status;
      break;
    case RejectionPolicy::kCallerRuns:
      task(core_->stop_token());
      break;
    case RejectionPolicy::kDiscard:
    case RejectionPolicy::kDiscardOldest:
      break;
    case RejectionPolicy::kBlock:
      return BlockForRoom(task, options);
    case RejectionPolicy::kCustom:
      verdict = core_->options().rejection_handler(task, *this);
  }
  if (task) task.Drop(verdict.ok() ? core_->DiscardedError() : verdict);
  if (!verdict.ok()) return verdict;
  return Ticket();
}

absl::StatusOr<Ticket> ThreadPoolExecutor::BlockForRoom(Task& task, const TaskOptions& options) {
  absl::StatusOr<Ticket> result = Ticket();
  internal::Event answered;
  core_->ExecuteWhenRoom(std::move(task), options, [&](absl::StatusOr<Ticket> admitted) {
    result = std::move(admitted);
    answered.Set();
  });
  answered.Spin();
  answered.Wait();
  return result;
}

Admission ThreadPoolExecutor::Offer(Task& task, const TaskOptions& options) {
  return core_->Offer(task, options);
}

void ThreadPoolExecutor::OfferBatch(std::span<Offering> batch) { core_->OfferBatch(batch); }

Ticket ThreadPoolExecutor::ExecuteWhenRoom(Task task, const TaskOptions& options,
                                           AdmissionCallback on_admitted) {
  return core_->ExecuteWhenRoom(std::move(task), options, std::move(on_admitted));
}

Task ThreadPoolExecutor::Remove(Ticket ticket) { return core_->Remove(ticket); }

Task ThreadPoolExecutor::TakeNextIf(const std::function<bool(Task&)>& wanted) {
  return core_->TakeNextIf(wanted);
}

void ThreadPoolExecutor::UpdateQueue(const std::function<void()>& update) {
  core_->UpdateQueue(update);
}

void ThreadPoolExecutor::ReportOutcome(TaskOutcome outcome, bool backlog) {
  core_->ReportOutcome(outcome, backlog);
}

absl::StatusOr<Reservation> ThreadPoolExecutor::Reserve() { return core_->Reserve(); }

absl::Status ThreadPoolExecutor::Reconfigure(const PoolUpdate& update) {
  return core_->Reconfigure(update);
}

absl::StatusOr<bool> ThreadPoolExecutor::PrestartCoreThread() {
  return core_->PrestartCoreThread();
}

absl::StatusOr<int> ThreadPoolExecutor::PrestartAllCoreThreads() {
  // Bounded, because with a short keep-alive threads can time out as fast as they are started.
  const int core_size = Stats().settings.core_size;
  for (int count = 0; count < core_size; ++count) {
    const absl::StatusOr<bool> started = PrestartCoreThread();
    if (!started.ok()) return started.status();
    if (!*started) return count;
  }
  return core_size;
}

void ThreadPoolExecutor::Shutdown() { core_->Shutdown(RunState::kShutdown); }

std::vector<Task> ThreadPoolExecutor::ShutdownNow() { return core_->Shutdown(RunState::kStop); }

bool ThreadPoolExecutor::AwaitTermination(Duration timeout) {
  return core_->AwaitTermination(After(timeout));
}

bool ThreadPoolExecutor::OwnsCurrentThread() const { return core_->OwnsCurrentThread(); }

PoolStats ThreadPoolExecutor::Stats() const { return core_->Stats(); }

const std::string& ThreadPoolExecutor::name() const { return core_->options().name; }

}  // namespace threadmill
