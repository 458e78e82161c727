// The handler that gives each attempt to a warm worker.
#include <algorithm>
#include <utility>

#include "service/handlers/kinds.h"
#include "service/handlers/worker/exchange.h"
#include "service/handlers/worker/worker_pool.h"

namespace threadmill::service {
namespace {

// For a worker that takes one attempt at a time.
class LoneAttempt final : public SlotGroup {
 public:
  void Offer(std::int64_t /*room*/, std::function<void()> /*wake*/) override {}
  const Attempt* Take() override { return nullptr; }
  void Finish(const Attempt& /*attempt*/, AttemptResult result) override {
    result_ = std::move(result);
  }
  AttemptResult TakeResult() { return std::move(result_); }

 private:
  AttemptResult result_;
};

class WorkerHandler final : public Handler {
 public:
  WorkerHandler(WorkerConfig config, ParamConfigs params, Duration kill_grace,
                HandlerContext context)
      : pool_(std::move(context.worker_pool)),
        version_(new WorkerVersion{std::move(config), std::move(params), kill_grace,
                                   std::move(context)}) {}
  ~WorkerHandler() override { pool_->RemoveVersion(version_); }

  AttemptResult Run(const Attempt& attempt) override {
    LoneAttempt source;
    RunMany(attempt, source);
    return source.TakeResult();
  }

  int width() const override { return version_->config.width(); }
  bool fills_threads() const override { return version_->config.batch_size > 0; }

  void RunMany(const Attempt& first, SlotGroup& source) override {
    UnsentAttempts unsent;
    unsent.together.push_back({&first});
    while (!unsent.alone.empty() || !unsent.together.empty()) {
      auto& queue = unsent.alone.empty() ? unsent.together : unsent.alone;
      const Attempt& next = *queue.front().attempt;
      AttemptResult failure;
      if (const auto loan = pool_->Borrow(version_, next, failure)) {
        WorkerExchange(*loan, *version_, source, unsent).Run();
      } else {
        queue.pop_front();
        source.Finish(next, std::move(failure));
      }
      while (const Attempt* attempt = source.Take()) unsent.together.push_back({attempt});
    }
  }

  bool IsWarm(int threads) const override { return pool_->IsWarm(version_, threads); }
  bool CanTakeWork() const override { return pool_->CanTakeWork(version_); }
  WorkerPool::VersionRef worker_version() const override { return version_; }

 private:
  const std::shared_ptr<WorkerPool> pool_;
  const WorkerPool::VersionRef version_;
};

}  // namespace

std::unique_ptr<Handler> MakeWorkerHandler(WorkerConfig config, ParamConfigs params,
                                           Duration kill_grace, HandlerContext context) {
  return std::make_unique<WorkerHandler>(std::move(config), std::move(params), kill_grace,
                                         std::move(context));
}

}  // namespace threadmill::service
