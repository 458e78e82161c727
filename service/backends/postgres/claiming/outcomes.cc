#include "service/backends/postgres/claiming/outcomes.h"

#include <algorithm>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "service/base/background_loop.h"
#include "service/base/backoff.h"
#include "service/base/log.h"

namespace threadmill::service::postgres {
namespace {

// One transaction takes no more after this many, or this many bytes to write and to drop.
constexpr std::size_t kMostReports = 4096;
constexpr std::int64_t kMostReportBytes = 16 * kMiB;

constexpr std::chrono::milliseconds kFirstPause(2);
// Most locks are brief, so even a pool that has stopped tries this often.
constexpr int kLeastRounds = 8;

}  // namespace

void Outcomes::Add(std::shared_ptr<Claim> claim, AttemptOutcome outcome) {
  ready_.push_back({std::move(claim), std::move(outcome)});
}

std::size_t Outcomes::CountBatch() const {
  std::size_t count = 0;
  for (std::int64_t bytes = 0;
       count < std::min(ready_.size(), kMostReports) && bytes < kMostReportBytes; ++count) {
    const TaskRow& task = *ready_[count].claim->task();
    bytes += std::ssize(task.output) + std::ssize(task.log) + task.size;
  }
  return count;
}

void Outcomes::Lock(Connection& connection) {
  batch_size_ = CountBatch();
  std::vector<std::int64_t> numbers;
  for (const Report& report : std::span(ready_).first(batch_size_))
    numbers.push_back(report.claim->number());
  if (!numbers.empty()) rows_ = LockClaims(connection, numbers);
}

absl::Status Outcomes::Write(Transaction& transaction,
                             absl::FunctionRef<void(const TaskRow&)> on_moved) {
  if (batch_size_ == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<ClaimRow> rows, rows_->Get());
  ASSIGN_OR_RETURN(const absl::Time now, transaction.Now());
  absl::flat_hash_map<std::int64_t, const ClaimRow*> by_number;
  for (const ClaimRow& row : rows) by_number[row.number] = &row;
  std::vector<std::int64_t> skipped;
  for (const Report& report : std::span(ready_).first(batch_size_)) {
    if (!by_number.contains(report.claim->number())) skipped.push_back(report.claim->number());
  }
  ASSIGN_OR_RETURN(const std::vector<ClaimRow> unlocked,
                   skipped.empty() ? std::vector<ClaimRow>()
                                   : ReadClaims(transaction.connection(), skipped).Get());
  for (const ClaimRow& row : unlocked) by_number[row.number] = &row;

  std::map<std::string, Duration> holds;
  for (auto& [claim, outcome, is_locked] : std::span(ready_).first(batch_size_)) {
    TaskRow& task = *claim->task();
    const ClaimRow* const row = by_number[task.key.number];
    const bool stands = row != nullptr && row->lease == task.lease;
    is_locked = stands && !row->address;
    if (!stands || is_locked) continue;
    task.is_cancelling = row->is_cancelling;
    // A task that never began goes on waiting as it was.
    if (outcome.state == TaskState::kScheduled || outcome.stopped_by != StopCause::kNone)
      task.due_time = now + absl::FromChrono(outcome.retry_delay);
    on_moved(task);
    transaction.Move(*row->address, TaskState::kRunning, claim->task());
    const Deadline hold_end = claim->route().gate->paused_until();
    if (outcome.failure && outcome.failure->retry_after > Duration() && hold_end > clock_.Now())
      holds[task.request.handler] = hold_end - clock_.Now();
  }
  for (const auto& [handler, span] : holds)
    StoreHold(transaction.connection(), pool_, handler, span);
  transaction.hint().settings_changed |= !holds.empty();
  return absl::OkStatus();
}

void Outcomes::OnCommitted() {
  const std::size_t before = postponed_.size();
  for (Report& report : std::span(ready_).first(batch_size_)) {
    if (report.is_locked) postponed_.push_back(std::move(report));
  }
  ready_.erase(ready_.begin(), ready_.begin() + static_cast<std::ptrdiff_t>(batch_size_));
  if (postponed_.empty()) locked_rounds_ = 0;
  if (postponed_.size() > before)
    resume_at_ = clock_.After(Backoff(kFirstPause, kPollInterval, ++locked_rounds_));
}

void Outcomes::Resume(RunState state) {
  if (clock_.Now() < resume_at()) return;
  if (locked_rounds_ > kLeastRounds) GiveUp(postponed_, state);
  std::ranges::move(std::exchange(postponed_, {}), std::back_inserter(ready_));
}

void Outcomes::GiveUp(std::vector<Report>& reports, RunState state) {
  if (state == RunState::kRunning) return;
  std::erase_if(reports, [state](const Report& report) {
    if (state == RunState::kShutdown && !report.claim->lapsed()) return false;
    Log(Level::kWarning, "outcome not stored", {{"task", report.claim->task()->key.ToId()}});
    return true;
  });
}

}  // namespace threadmill::service::postgres
