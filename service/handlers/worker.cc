// The handler that gives each attempt to a warm worker.
#include <algorithm>
#include <utility>

#include "service/handlers/kinds.h"
#include "service/handlers/worker_pool.h"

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

class WorkerHandler final : public Handler {
 public:
  WorkerHandler(WorkerConfig config, Duration kill_grace, HandlerContext context)
      : pool_(std::move(context.worker_pool)),
        version_(new WorkerVersion{std::move(config), kill_grace, std::move(context)}) {
    pool_->AddVersion(version_);
  }
  ~WorkerHandler() override { pool_->RemoveVersion(version_); }

  AttemptResult Run(const Attempt& attempt) override {
    AttemptResult result;
    while (const auto loan = pool_->Borrow(version_, attempt, result)) {
      WorkerProcess& worker = loan->worker();
      if (absl::Status idle = worker.PrepareForRequest(); !idle.ok()) {
        loan->Return(0, std::move(idle));
        continue;
      }
      worker.RedirectLog(&attempt.log);
      attempt.on_start();
      absl::StatusOr<AttemptResult> reply = worker.Exchange(attempt);
      const bool was_read = !absl::IsAborted(reply.status());
      loan->Return(was_read ? 1 : 0, reply.status());
      if (!was_read) {
        attempt.on_withdraw();
        continue;
      }
      if (!reply.ok()) return EndAfterFault(worker, reply.status(), attempt);
      const bool fits = std::ssize(reply->output) <= attempt.output_limit;
      return fits ? *std::move(reply) : OutputTooLarge(attempt.output_limit);
    }
    return result;
  }

  bool IsWarm(int threads) const override { return pool_->IsWarm(version_, threads); }
  bool CanTakeWork() const override { return pool_->CanTakeWork(version_); }

 private:
  const std::shared_ptr<WorkerPool> pool_;
  const WorkerPool::VersionRef version_;
};

}  // namespace

std::unique_ptr<Handler> MakeWorkerHandler(WorkerConfig config, Duration kill_grace,
                                           HandlerContext context) {
  return std::make_unique<WorkerHandler>(std::move(config), kill_grace, std::move(context));
}

}  // namespace threadmill::service
