#include "service/cli/work/child_session.h"

#include <algorithm>
#include <utility>

namespace threadmill::service::work {
namespace {

// A longer output must come in chunks, since a line is held in memory.
constexpr std::int64_t kLargestOutputInLine = kGiB;

}  // namespace

absl::Status ChildSession::Run(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { process_.Wake(); });
  absl::Status fault;
  while (fault.ok() && !record_.asks_to_retire) {
    // This clears any wake-up, so it comes before the checks.
    fault = process_.PrepareForRequest();
    if (!fault.ok()) Kill(fault);
    if (!fault.ok() || stop.stop_requested()) break;
    fault = RunRound();
  }
  ledger_.Close();
  // Whether these run again is the server's decision, by `retry_neighbours`.
  for (const UnsentAttempts::Entry& entry : unsent_.alone)
    ledger_.Finish(*entry.attempt, Failed(death_), /*has_neighbours=*/true);
  for (const UnsentAttempts::Entry& entry : unsent_.together)
    Finish(*entry.attempt, {.is_unserved = true});
  return fault;
}

const Attempt* ChildSession::Take() {
  if (config_.concurrency == 1 || room_ <= 0) return nullptr;
  const std::vector<const Attempt*> taken = ledger_.Take(/*as_batch=*/false);
  if (taken.empty()) return nullptr;
  --room_;
  Hold(*taken.front());
  return taken.front();
}

void ChildSession::Hold(const Attempt& attempt) {
  output_limit_ = std::clamp(attempt.limits.stream_size, output_limit_, kLargestOutputInLine);
  log_copiers_[attempt.task_id] = std::make_unique<TaskLogCopier>(
      attempt.task_id, Request{.handler = std::string(attempt.handler)});
}

void ChildSession::Finish(const Attempt& attempt, AttemptResult result) {
  // Before the end is reported, so that the server sends no task in this one's place.
  if (record_.asks_to_retire) ledger_.Close();
  log_copiers_.erase(attempt.task_id);
  ledger_.Finish(attempt, std::move(result));
}

// An app gets a batch if the server sent one. A plain worker gets only batches, or none.
void ChildSession::TakeRound() {
  const bool is_batch_worker = config_.batch_size > 0;
  const std::vector<const Attempt*> taken = ledger_.Take(config_.is_app || is_batch_worker);
  for (const Attempt* attempt : taken) {
    Hold(*attempt);
    unsent_.together.push_back({attempt});
  }
  const bool is_batch =
      !taken.empty() && (is_batch_worker || (config_.is_app && ledger_.IsInBatch(*taken.front())));
  round_config_.batch_size = is_batch ? static_cast<int>(taken.size()) : 0;
  round_config_.batch_wait = {};  // The server has waited.
}

absl::Status ChildSession::RunRound() {
  if (config_.concurrency == 1) TakeRound();
  WorkerExchange exchange(process_, round_config_, context_, record_, *this, unsent_);
  absl::Status fault = Drive(exchange);
  if (!fault.ok()) exchange.OnClosed(Kill(fault));
  return fault;
}

absl::Status ChildSession::Drive(WorkerExchange& exchange) {
  for (bool has_waited = false;; has_waited = true) {
    ASSIGN_OR_RETURN(const Deadline next_look, exchange.Advance());
    if (has_waited && exchange.is_done()) return absl::OkStatus();
    const bool exited = process_.Transfer(next_look);
    while (true) {
      ASSIGN_OR_RETURN(auto message, process_.NextMessage(LongestReply(output_limit_)));
      if (!message) break;
      CopyLog(*message);
      RETURN_IF_ERROR(exchange.OnMessage(*std::move(message)));
    }
    if (exited) return absl::UnavailableError("exited");
  }
}

void ChildSession::CopyLog(const WorkerMessage& message) {
  if (!message.log) return;
  const auto copier = config_.needs_ids() ? log_copiers_.find(message.id) : log_copiers_.begin();
  if (copier != log_copiers_.end()) copier->second->Add(*message.log);
}

Failure ChildSession::Kill(const absl::Status& fault) {
  ledger_.Close();
  const ExitStatus exit = process_.Close(fault);
  const Failure failure =
      absl::IsUnavailable(fault)
          ? Failure{FailureReason::kWorkerDied, "the worker " + exit.ToString(), exit.code}
      : absl::IsOutOfRange(fault) ? OutputTooLarge("stream_size", output_limit_)
                                  : BrokeProtocol(fault);
  death_ = {FailureReason::kWorkerDied, failure.message, failure.code};
  return failure;
}

}  // namespace threadmill::service::work
