// The handler that gives each attempt to a warm worker, and drives the exchange on its thread.
#include <utility>

#include "service/handlers/kinds.h"
#include "service/handlers/worker/exchange.h"
#include "service/handlers/worker/worker_pool.h"
#include "service/handlers/worker/worker_process.h"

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

// The handler of a plain worker or of an app owns a version of its pool's workers. The handler of
// an app's function uses the app's.
class WorkerHandler final : public Handler {
 public:
  WorkerHandler(WorkerConfig config, ParamConfigs params, Duration kill_grace,
                HandlerContext context)
      : pool_(std::move(context.worker_pool)),
        config_(std::move(config)),
        context_(std::move(context)),
        version_(context_.app ? context_.app->worker_version()
                              : std::make_shared<WorkerVersion>(WorkerVersion{
                                    config_, std::move(params), kill_grace, context_})) {}
  ~WorkerHandler() override {
    if (!context_.app) pool_->RemoveVersion(version_);
  }

  AttemptResult Run(const Attempt& attempt) override {
    LoneAttempt slots;
    RunMany(attempt, slots);
    return slots.TakeResult();
  }

  int width() const override { return config_.width(); }
  bool runs_many() const override { return true; }
  bool fills_threads() const override { return config_.batch_size > 0; }
  const void* slot_owner() const override {
    return fills_threads() ? Handler::slot_owner() : version_.get();
  }

  void RunMany(const Attempt& first, SlotGroup& slots) override {
    UnsentAttempts unsent;
    unsent.together.push_back({&first});
    while (!unsent.alone.empty() || !unsent.together.empty()) {
      auto& queue = unsent.alone.empty() ? unsent.together : unsent.alone;
      const Attempt& next = *queue.front().attempt;
      const auto use = [&](Supervisor& worker) {
        return Exchange(worker, slots, unsent, next.limits.output_size);
      };
      if (std::optional<AttemptResult> failure = pool_->Lend(*version_, next, use)) {
        queue.pop_front();
        slots.Finish(next, *std::move(failure));
      }
      while (const Attempt* attempt = slots.Take()) unsent.together.push_back({attempt});
    }
  }

  bool IsWarm(int threads) const override { return pool_->IsWarm(*version_, threads); }
  Readiness readiness() const override { return pool_->ReadinessOf(*version_, context_.name); }
  bool is_missing() const override {
    return config_.is_app && pool_->IsMissing(*version_, context_.name);
  }
  void WhenNotMissing(const std::function<void()>& resume) override {
    pool_->WhenNotMissing(version_, context_.name, resume);
  }
  VersionRef worker_version() const override { return version_; }

 private:
  // An error is the worker's fault, as in `WorkerProcess`.
  absl::Status Exchange(Supervisor& worker, SlotGroup& slots, UnsentAttempts& unsent,
                        std::int64_t output_size) {
    WorkerProcess& process = worker.process();
    RETURN_IF_ERROR(process.PrepareForRequest());
    WorkerExchange exchange(process, config_, context_, worker.record(), slots, unsent);
    absl::Status fault = Drive(exchange, worker, output_size);
    if (fault.ok()) return fault;
    slots.Offer(0, nullptr);  // Closing takes time, in which new tasks must go to other workers.
    exchange.TakeBack();
    const ExitStatus exit = process.Close(fault);
    if (absl::IsUnavailable(fault)) {
      exchange.OnClosed({FailureReason::kWorkerDied, "the worker " + exit.ToString(), exit.code});
    } else {
      exchange.OnClosed(absl::IsOutOfRange(fault) ? OutputTooLarge("output_size", output_size)
                                                  : BrokeProtocol(fault));
    }
    return fault;
  }

  absl::Status Drive(WorkerExchange& exchange, Supervisor& worker, std::int64_t output_size) {
    WorkerProcess& process = worker.process();
    while (true) {
      const bool may_take_more =
          config_.concurrency > 1 || (process.takes_ahead() && worker.record().window.size() > 0);
      if (may_take_more && !pool_->Review(worker)) exchange.Retire();
      ASSIGN_OR_RETURN(const Deadline next_look, exchange.Advance());
      if (exchange.is_done()) return absl::OkStatus();
      const bool exited =
          process.Transfer(context_.clock.BlockUntil(next_look), exchange.is_gathering());
      while (true) {
        ASSIGN_OR_RETURN(auto message, process.NextMessage(LongestReply(output_size)));
        if (!message) break;
        RETURN_IF_ERROR(exchange.OnMessage(*std::move(message)));
      }
      if (exited) return absl::UnavailableError("exited");
    }
  }

  const std::shared_ptr<WorkerPool> pool_;
  const WorkerConfig config_;
  const HandlerContext context_;
  const VersionRef version_;
};

}  // namespace

std::unique_ptr<Handler> MakeWorkerHandler(WorkerConfig config, ParamConfigs params,
                                           Duration kill_grace, HandlerContext context) {
  return std::make_unique<WorkerHandler>(std::move(config), std::move(params), kill_grace,
                                         std::move(context));
}

}  // namespace threadmill::service
