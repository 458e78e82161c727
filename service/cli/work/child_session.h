// Gives a ledger's attempts to one ready child process, through the server's `WorkerExchange`.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "service/cli/work/ledger.h"
#include "service/execution/task_log_copier.h"
#include "service/handlers/worker/exchange.h"
#include "service/handlers/worker/worker_process.h"

namespace threadmill::service::work {

class ChildSession final : private SlotGroup {
 public:
  ChildSession(WorkerProcess& process, const WorkerConfig& config, const HandlerContext& context,
               Ledger& ledger)
      : process_(process),
        config_(config),
        round_config_(config),
        context_(context),
        ledger_(ledger) {}

  // Runs attempts until stop is requested, the child asks to retire, or it fails. Afterwards the
  // ledger is closed and has no running attempt. An error is as in `WorkerProcess`, and the child
  // has then been killed.
  absl::Status Run(const std::stop_token& stop);

  const WorkerRecord& record() const { return record_; }

 private:
  // For a child with several slots.
  void Offer(std::int64_t count, std::function<void()> /*wake*/) override { room_ = count; }
  const Attempt* Take() override;
  void Finish(const Attempt& attempt, AttemptResult result) override;

  void TakeRound();
  void Hold(const Attempt& attempt);
  // One exchange, which waits for the child at least once, even with no attempt.
  absl::Status RunRound();
  absl::Status Drive(WorkerExchange& exchange);
  void CopyLog(const WorkerMessage& message);
  Failure Kill(const absl::Status& fault);

  WorkerProcess& process_;
  const WorkerConfig& config_;
  WorkerConfig round_config_;  // With the size of this round's batch.
  const HandlerContext& context_;
  Ledger& ledger_;
  WorkerRecord record_;
  UnsentAttempts unsent_;
  Failure death_;  // For the attempts that a killed child held together.
  std::int64_t room_ = 0;
  std::int64_t output_limit_ = 0;  // The largest of any attempt so far.
  // For each attempt that it holds, by task id.
  absl::flat_hash_map<std::string, std::unique_ptr<TaskLogCopier>> log_copiers_;
};

}  // namespace threadmill::service::work
