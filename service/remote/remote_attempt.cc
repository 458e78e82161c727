#include "service/remote/remote_attempt.h"

#include <algorithm>
#include <utility>

#include "service/base/text.h"
#include "service/execution/fork_reader.h"
#include "service/remote/messages.h"

namespace threadmill::service {

RemoteAttempt::RemoteAttempt(SlotAttempt slot, std::function<void()> on_stop)
    : slot_(std::move(slot)),
      task_id_(attempt().task_id),
      stamp_(absl::ToUnixNanos(slot_->start_time())),
      on_stop_(std::in_place, attempt().stop, std::move(on_stop)) {}

std::int64_t RemoteAttempt::payload_size() const {
  const SpoolFile* const file = attempt().payload_file;
  return file != nullptr ? file->size() : std::ssize(attempt().payload);
}

void RemoteAttempt::StartClock() {
  if (!std::exchange(has_started_clock_, true)) attempt().on_start();
}

std::int64_t RemoteAttempt::Assign(std::int64_t most, v1::Assignment& assignment) {
  ToWire(attempt(), assignment);
  assignment.set_handle(handle);
  assignment.set_stamp(stamp_);
  assignment.set_payload_size(payload_size());
  payload_sent_ = 0;
  return NextPiece(most, *assignment.mutable_payload());
}

std::int64_t RemoteAttempt::NextPiece(std::int64_t most, std::string& piece) {
  if (const SpoolFile* const file = attempt().payload_file) {
    absl::StatusOr<std::string> read = file->Read(payload_sent_, most);
    if (!read.ok()) failure_ = StartFailed(read.status()).failure;
    piece = std::move(read).value_or("");
  } else {
    piece = attempt().payload.substr(payload_sent_, most);
  }
  payload_sent_ += std::ssize(piece);
  return std::ssize(piece);
}

void RemoteAttempt::Update(const v1::Report& report) {
  if (!report.output().empty() && !must_stop())
    failure_ = report.forks() ? AddToFork(report.output()) : attempt().Write(report.output());
  if (!report.log().empty()) attempt().output.AppendLog(report.log());
  if (!report.has_progress()) return;
  const double fraction = report.progress().fraction();
  attempt().output.SetProgress({fraction >= 0 ? std::min(fraction, 1.0) : 0,
                                Shortened(report.progress().message(), kLongestProgressMessage)});
}

std::optional<Failure> RemoteAttempt::AddToFork(const std::string& piece) {
  (fork_ ? *fork_ : fork_.emplace()) += piece;
  const std::int64_t limit = attempt().limits.output_size;
  return std::ssize(*fork_) > limit ? std::optional(ForkTooLarge(limit)) : std::nullopt;
}

void RemoteAttempt::Withdraw(const Failure& loss) {
  fork_.reset();
  attempt().on_withdraw(loss);
  has_started_clock_ = is_ahead = is_recalled = false;
  is_alone = true;
  withdrawn_handle_ = std::exchange(handle, 0);
}

SlotAttempt RemoteAttempt::End(AttemptResult result) {
  on_stop_.reset();
  if (!result.is_left && failure_) result = Failed(*failure_);
  result.fork = std::exchange(fork_, std::nullopt);
  slot_->End(std::move(result));
  SlotAttempt ended = *std::move(slot_);
  slot_.reset();
  return ended;
}

}  // namespace threadmill::service
