#include "threadmill/thread_pool_executor.h"

#include <atomic>

#include "absl/memory/memory.h"
#include "absl/strings/str_cat.h"
#include "admission_rule.h"
#include "pool_core.h"

namespace threadmill {

absl::StatusOr<std::unique_ptr<ThreadPoolExecutor>> ThreadPoolExecutor::Create(
    PoolOptions options) {
  const absl::StatusOr<PoolSettings> settings = ResolveSettings(options);
  if (!settings.ok()) return settings.status();
  static std::atomic<int> unnamed_pools = 0;
  if (options.name.empty()) options.name = absl::StrCat("pool-", ++unnamed_pools);
  const bool prestart = options.prestart;
  auto pool = absl::WrapUnique(new ThreadPoolExecutor(std::move(options), *settings));
  if (prestart) {
    const absl::StatusOr<int> started = pool->PrestartAllCoreThreads();
    if (!started.ok()) return started.status();
  }
  return pool;
}

ThreadPoolExecutor::ThreadPoolExecutor(PoolOptions options, const PoolSettings& settings)
    : core_(std::make_shared<internal::PoolCore>(*this, std::move(options), settings)) {}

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
  return core_->ApplyPolicy(task, kDefaults, core_->OfferSlowly(task, kDefaults)).status();
}

absl::Status ThreadPoolExecutor::Execute(Task task, const TaskOptions& options) {
  return core_->ApplyPolicy(task, options, core_->Offer(task, options)).status();
}

absl::StatusOr<internal::TaskLocation> ThreadPoolExecutor::Place(Task& task,
                                                                 const TaskOptions& options) {
  std::weak_ptr<internal::TaskHolder> holder = core_;  // Once admitted, `task` may destroy `this`.
  internal::PoolCore& core = *core_;
  const absl::StatusOr<Ticket> ticket = core.ApplyPolicy(task, options, core.Offer(task, options));
  if (!ticket.ok()) return ticket.status();
  return internal::TaskLocation{std::move(holder), *ticket};
}

std::shared_ptr<internal::TaskSink> ThreadPoolExecutor::GetTaskSink() { return core_; }

Admission ThreadPoolExecutor::Offer(Task& task, const TaskOptions& options) {
  return core_->Offer(task, options);
}

Forecast ThreadPoolExecutor::Predict(Task& task) const { return core_->Predict(task); }

void ThreadPoolExecutor::OfferBatch(std::span<Offering> batch) { core_->OfferBatch(batch); }

Ticket ThreadPoolExecutor::ExecuteWhenRoom(Task task, const TaskOptions& options,
                                           AdmissionCallback on_admitted) {
  return core_->ExecuteWhenRoom(std::move(task), options, std::move(on_admitted));
}

Task ThreadPoolExecutor::Remove(Ticket ticket) { return core_->Remove(ticket); }

Task ThreadPoolExecutor::TakeNextIf(const std::function<bool(Task&)>& wanted) {
  return core_->TakeNextIf(wanted);
}

absl::StatusOr<std::vector<Ticket>> ThreadPoolExecutor::QueueSnapshot(
    const std::function<bool(Task&)>& wanted) const {
  return core_->QueueSnapshot(wanted);
}

void ThreadPoolExecutor::UpdateQueue(const std::function<void()>& update) {
  core_->UpdateQueue(update);
}

std::vector<Task> ThreadPoolExecutor::TakeIntoSlots(std::int64_t most,
                                                    const std::function<bool(Task&)>& wanted) {
  return core_->TakeIntoSlots(most, wanted);
}

Ticket ThreadPoolExecutor::ReturnFromSlot(Task& task) {
  return std::shared_ptr(core_)->ReturnFromSlot(task);
}

void ThreadPoolExecutor::FinishInSlot() {
  // Once the task is counted, the pool may terminate and its owner destroy this object.
  std::shared_ptr(core_)->FinishInSlot();
}

const std::stop_token& ThreadPoolExecutor::stop_token() const { return core_->stop_token(); }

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

bool ThreadPoolExecutor::AwaitTerminationOrStop(const std::stop_token& stop, Duration timeout) {
  return core_->AwaitTermination(After(timeout), stop);
}

bool ThreadPoolExecutor::OwnsCurrentThread() const { return core_->OwnsCurrentThread(); }

PoolStats ThreadPoolExecutor::Stats() const { return core_->Stats(); }

const std::string& ThreadPoolExecutor::name() const { return core_->options().name; }

}  // namespace threadmill
