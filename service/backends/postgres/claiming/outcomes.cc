#include "service/backends/postgres/claiming/outcomes.h"

#include <algorithm>
#include <array>
#include <map>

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
  std::vector<RowAddress> addresses;
  for (const Report& report : std::span(ready_).first(batch_size_))
    addresses.push_back(report.claim->task()->claimed_at);
  if (!addresses.empty()) rows_ = LockClaimsAt(connection, addresses);
}

absl::StatusOr<Outcomes::Rows> Outcomes::FindRows(Connection& connection) {
  Rows rows;
  ASSIGN_OR_RETURN(const std::vector<ClaimRow> unmoved, rows_->Get());
  for (const ClaimRow& row : unmoved) rows[row.number] = row;
  std::vector<std::int64_t> others;
  for (const Report& report : std::span(ready_).first(batch_size_)) {
    if (!rows.contains(report.claim->number())) others.push_back(report.claim->number());
  }
  if (others.empty()) return rows;
  // A row that this transaction cannot lock has no address.
  std::array queries = {LockClaims(connection, others), ReadClaims(connection, others)};
  for (Pending<ClaimRow>& pending : queries) {
    ASSIGN_OR_RETURN(const std::vector<ClaimRow> found, pending.Get());
    for (const ClaimRow& row : found) rows.try_emplace(row.number, row);
  }
  return rows;
}

absl::Status Outcomes::Write(Transaction& transaction,
                             absl::FunctionRef<void(const TaskRow&)> on_moved) {
  if (batch_size_ == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(Rows rows, FindRows(transaction.connection()));
  ASSIGN_OR_RETURN(const absl::Time now, transaction.Now());
  std::map<std::string, Duration> holds;
  for (auto& [claim, outcome, is_locked] : std::span(ready_).first(batch_size_)) {
    TaskRow& task = *claim->task();
    const ClaimRow& row = rows[task.key.number];
    const bool stands = row.lease == task.lease;
    is_locked = stands && !row.address;
    if (!stands || is_locked) continue;
    task.is_cancelling = row.is_cancelling;
    // A task that never began goes on waiting as it was.
    if (outcome.state == TaskState::kScheduled || outcome.stopped_by != StopCause::kNone)
      task.due_time = now + absl::FromChrono(outcome.retry_delay);
    on_moved(task);
    transaction.Move(*row.address, TaskState::kRunning, claim->task());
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
    if (report.is_locked) {
      postponed_.push_back(std::move(report));
    } else {
      report.claim->OnStored();
    }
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
