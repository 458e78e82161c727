#include "service/cli/work/assigned_attempt.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "service/api/wire.h"
#include "service/base/text.h"

namespace threadmill::service::work {
namespace {

constexpr std::int64_t kLargestPayloadInMemory = kMiB;

void Describe(const Failure& failure, v1::AttemptError& error) {
  error.mutable_failure()->set_reason(failure.ReasonName());
  error.mutable_failure()->set_message(Shortened(failure.message));
  error.mutable_failure()->set_code(failure.code);
  error.set_permanent(!failure.retryable);
  if (failure.retry_after > Duration()) *error.mutable_retry_after() = ToWire(failure.retry_after);
}

}  // namespace

AssignedAttempt::AssignedAttempt(v1::Assignment assignment, const AttemptContext& context)
    : assignment_(std::move(assignment)),
      context_(context),
      params_(assignment_.params().begin(), assignment_.params().end()),
      // The server has already applied its limit on payloads, also to a batch.
      limits_{.payload_size = std::numeric_limits<std::int64_t>::max(),
              .stream_size = assignment_.output_limit()},
      log_shift_(assignment_.log_offset()) {}

absl::Status AssignedAttempt::AddPayload(std::string bytes) {
  received_ += std::ssize(bytes);
  if (received_ > assignment_.payload_size()) return Invalid("the payload is past its stated size");
  if (!context_.takes_files || assignment_.payload_size() <= kLargestPayloadInMemory) {
    payload_ = payload_.empty() ? std::move(bytes) : std::move(payload_) + bytes;
    return absl::OkStatus();
  }
  if (!payload_file_) {
    ASSIGN_OR_RETURN(payload_file_, context_.spool.CreateFile());
  }
  return payload_file_->Append(bytes);
}

void AssignedAttempt::Start() {
  listener_ = std::make_shared<const std::function<void()>>([this] {
    may_have_news_ = true;
    context_.on_news();
  });
  output_.Follow(listener_);
  start_time_ = context_.clock.Now();
  attempt_.emplace(
      Attempt{.task_id = assignment_.task_id(),
              .number = assignment_.attempt(),
              .payload = payload_,
              .payload_file = payload_file_.get(),
              .params = params_,
              .limits = limits_,
              .spool = &context_.spool,
              .kill_grace = std::chrono::microseconds(assignment_.kill_grace_microseconds()),
              .stop = stop_.get_token(),
              .output = output_,
              .clock = context_.clock,
              .on_start = [] {},  // The server keeps the time-out.
              .on_withdraw = [](const std::optional<Failure>&) {},
              .may_be_followed = [] { return true; },
              .traceparent = assignment_.traceparent(),
              .handler = assignment_.handler(),
              .key = assignment_.key(),
              .content_type = assignment_.content_type(),
              .count = assignment_.attempt(),
              .max_attempts = assignment_.max_attempts(),
              .client = assignment_.client(),
              .results_size =
                  std::clamp<std::int64_t>(assignment_.results_size(), 0, std::ssize(payload_))});
}

void AssignedAttempt::End(std::optional<Failure> failure, bool has_neighbours) {
  if (end_) return;
  may_have_news_ = true;
  end_.emplace().set_end(failure ? v1::ATTEMPT_END_FAILED : v1::ATTEMPT_END_SUCCEEDED);
  if (attempt_)
    end_->set_run_microseconds((context_.clock.Now() - start_time_) / std::chrono::microseconds(1));
  if (!failure) return;
  // The assignment does not say which of the server's two limits it has.
  if (failure->message == OutputTooLarge("stream_size", limits_.stream_size).message)
    failure = OutputTooLarge("output_size or stream_size", limits_.stream_size);
  Describe(*failure, *end_->mutable_error());
  end_->mutable_error()->set_has_neighbours(has_neighbours);
}

void AssignedAttempt::Return() {
  if (end_) return;
  may_have_news_ = true;
  end_.emplace().set_end(v1::ATTEMPT_END_RETURNED);
}

void AssignedAttempt::Resume(const v1::KeptAttempt& kept) {
  may_have_news_ = true;
  sent_output_ = kept.output_offset();
  sent_log_ = kept.log_offset() - log_shift_;
  sent_progress_.reset();
  has_sent_end_ = false;
}

void AssignedAttempt::Abandon() {
  may_have_news_ = is_abandoned_ = true;
  has_sent_end_ = false;
  Stop();
}

// A task that fails has no output.
bool AssignedAttempt::has_unsent_output() const {
  return (!end_ || end_->end() == v1::ATTEMPT_END_SUCCEEDED) && sent_output_ < output_.size();
}

AssignedAttempt::News AssignedAttempt::CheckNews() {
  // The flag is cleared before the output is read, so that no later change is missed.
  if (!may_have_news_.exchange(false) || has_sent_end_) return News::kNone;
  if (is_abandoned_ && !end_) return News::kNone;
  const OutputExtent extent = output_.extent();
  const bool is_urgent = end_ || has_unsent_output();
  if (!is_urgent && extent.log_end == sent_log_ && extent.progress == sent_progress_)
    return News::kNone;
  may_have_news_ = true;
  return is_urgent ? News::kOutputOrEnd : News::kLogOrProgress;
}

v1::Report AssignedAttempt::TakeReport(std::int64_t room) {
  v1::Report report;
  report.set_handle(assignment_.handle());
  const bool is_only_end = is_abandoned_ || is_returned();
  if (!is_only_end) {
    if (has_unsent_output()) TakeOutput(room, report);
    TakeLog(report);
  }
  has_sent_end_ = end_ && (is_only_end || !has_unsent_output());
  if (has_sent_end_) report.MergeFrom(*end_);
  return report;
}

void AssignedAttempt::TakeOutput(std::int64_t room, v1::Report& report) {
  absl::StatusOr<std::string> piece = output_.Read(/*attempt=*/0, sent_output_, room);
  if (!piece.ok()) {
    end_.reset();
    End(Failure{FailureReason::kOutputMissing, MessageOf(piece.status())});
    return Stop();
  }
  sent_output_ += std::ssize(*piece);
  report.set_output(*std::move(piece));
  report.set_forks(forks_);
}

void AssignedAttempt::TakeLog(v1::Report& report) {
  LogTail tail = output_.ReadLog(sent_log_);
  log_shift_ -= tail.end - sent_log_ - std::ssize(tail.bytes);
  sent_log_ = tail.end;
  report.set_log(std::move(tail.bytes));
  const std::optional<Progress> progress = output_.extent().progress;
  if (progress && progress != sent_progress_) ToWire(*progress, *report.mutable_progress());
  sent_progress_ = progress;
}

}  // namespace threadmill::service::work
