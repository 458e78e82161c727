#include "service/cli/map_run.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "service/base/text.h"
#include "service/cli/console.h"
#include "service/cli/describe.h"
#include "service/cli/interrupts.h"
#include "service/handlers/log_tail.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

// No new input is taken while this much is unanswered.
constexpr std::int64_t kPayloadBytes = 256 * kMiB;
constexpr const char* kUnreadable = "UNREADABLE";

// Why the task never ran, if that is only for want of room.
std::optional<std::string> NoRoom(const v1::SubmitResult& result) {
  if (result.task().state() == v1::TASK_STATE_DISCARDED) return Outcome(result.task());
  const std::optional<Reason> reason = ReasonNamed(result.refusal().reason());
  if (reason != Reason::kPoolFull && reason != Reason::kPendingLimit) return std::nullopt;
  return MessageOf(AsError(result.refusal()));
}

// Tasks differ only in their payloads.
bool IsForThisInput(const v1::Refusal& refusal) {
  return refusal.reason() == kUnreadable || refusal.field() == "payload";
}

v1::SubmitResult Unreadable(std::int64_t index, const absl::Status& error) {
  v1::SubmitResult result;
  result.set_index(index);
  result.mutable_refusal()->set_code(error.raw_code());
  result.mutable_refusal()->set_reason(kUnreadable);
  result.mutable_refusal()->set_message(Shortened(MessageOf(error)));
  return result;
}

// The last line of a program's standard error usually says what went wrong.
std::string LastLine(const std::string& log) {
  const std::string text(
      absl::StripTrailingAsciiWhitespace(log.substr(0, log.rfind(kOutputHeading))));
  return text.empty() ? "" : ": " + Shortened(text.substr(text.rfind('\n') + 1), 200);
}

}  // namespace

MapRun::MapRun(const Client& client, MapPlan plan, const EventFd& wake_up)
    : plan_(std::move(plan)),
      wake_up_(wake_up),
      stream_(client, plan_.request, wake_up),
      throttle_(plan_.jobs),
      progress_(plan_.quiet, plan_.reads_lines) {}

Exit MapRun::Run() {
  absl::Status status = RunUntilDone();
  status.Update(stop_);
  progress_.Erase();
  if (Interrupts::Caught() == SIGPIPE) return kExitSuccess;  // The reader has all that it wants.
  const bool is_interrupted = Interrupts::Caught() != 0;
  if (status.ok() || output_.next() > 0) progress_.Summarize(status.ok() && !is_interrupted);
  if (is_interrupted) Say("interrupted; the tasks that had not ended are cancelled");
  if (!status.ok()) return status;
  return progress_.has_failures() ? kExitTaskFailed : kExitSuccess;
}

absl::Status MapRun::RunUntilDone() {
  while (Interrupts::Caught() == 0 && !stream_.has_ended()) {
    RETURN_IF_ERROR(SendInputs());
    if (is_done()) stream_.Close();
    std::vector<v1::SubmitResult> results = stream_.Exchange();
    for (v1::SubmitResult& result : results) RETURN_IF_ERROR(OnResult(result));
    const bool has_output = output_.can_flush();
    if (has_output) {
      progress_.BeforeOutput();
      RETURN_IF_ERROR(output_.Flush());
    }
    progress_.Draw(plan_.inputs->total());
    if (results.empty() && !has_output && !stream_.has_ended()) Wait();
  }
  // Once every result is in, it does not matter how the stream ended.
  return Interrupts::Caught() != 0 || is_done() ? absl::OkStatus() : stream_.why_ended();
}

absl::Status MapRun::SendInputs() {
  throttle_.WidenIfDue(Clock::now());
  // After a stop these meet the same refusal, which is how they end.
  for (; throttle_.has_room() && !to_repeat_.empty(); throttle_.Sent()) {
    const std::int64_t index = to_repeat_.extract(to_repeat_.begin()).value();
    stream_.Add(index, payloads_[index]);
  }
  while (stop_.ok()) {
    RETURN_IF_ERROR(plan_.inputs->ReadAhead());
    if (!throttle_.has_room() || payload_bytes_ >= kPayloadBytes || output_.is_full()) break;
    std::optional<absl::StatusOr<std::string>> payload = plan_.inputs->Take();
    if (!payload) break;
    const std::int64_t index = next_index_++;
    if (payload->ok()) {
      stream_.Add(index, **payload);
      throttle_.Sent();
      payload_bytes_ += std::ssize(**payload);
      payloads_[index] = **std::move(payload);
    } else {
      v1::SubmitResult result = Unreadable(index, payload->status());
      RETURN_IF_ERROR(Deliver(result));
    }
  }
  return absl::OkStatus();
}

absl::Status MapRun::OnResult(v1::SubmitResult& result) {
  if (const std::optional<std::string> why = NoRoom(result)) {
    if (!std::exchange(has_backed_off_, true)) progress_.Note("backing off: " + *why);
    throttle_.Refused(Clock::now());
    to_repeat_.insert(result.index());
    return absl::OkStatus();
  }
  throttle_.Answered();
  payload_bytes_ -= std::ssize(payloads_.extract(result.index()).mapped());
  return Deliver(result);
}

absl::Status MapRun::Deliver(v1::SubmitResult& result) {
  const auto label = [&] { return plan_.inputs->Label(result.index()); };
  std::string output;
  if (result.has_refusal() && !IsForThisInput(result.refusal())) {
    stop_.Update(AsError(result.refusal()));  // It is said once, at the end.
  } else if (result.has_refusal()) {
    progress_.Failed("refused", label() + ": " + MessageOf(AsError(result.refusal())));
  } else if (const v1::Task& task = result.task(); !HasSucceeded(task)) {
    const std::string kind = task.has_failure() ? task.failure().reason() : Word(task.state());
    progress_.Failed(kind, label() + ": " + Outcome(task) + LastLine(task.log()));
  } else {
    if (plan_.folder) {
      RETURN_IF_ERROR(plan_.folder->Write(plan_.inputs->FileName(result.index()), task.output()));
      result.mutable_task()->clear_output();
    } else if (!plan_.json) {
      output = std::move(*result.mutable_task()->mutable_output());
      if (plan_.reads_lines && !output.ends_with('\n')) output += '\n';
    }
    progress_.Succeeded();
  }
  if (plan_.json) output = "{\"input\":" + JsonString(label()) + "," + JsonLine(result).substr(1);
  return output_.Add(result.index(), std::move(output));
}

void MapRun::Wait() {
  std::array fds = {Readable(wake_up_.fd()), Readable(stop_.ok() ? plan_.inputs->fd() : -1)};
  Poll(fds, std::min(progress_.next_draw(), throttle_.next_widening()));
  wake_up_.Clear();
}

}  // namespace threadmill::service
