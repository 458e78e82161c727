#include "service/cli/map/map_run.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "service/base/text.h"
#include "service/cli/interrupts.h"
#include "service/cli/render/console.h"
#include "service/cli/render/describe.h"
#include "service/cli/restart_wait.h"
#include "service/model/refusal.h"
#include "service/model/task_output.h"

namespace threadmill::service {
namespace {

// No new input is taken while this much is unanswered.
constexpr std::int64_t kPayloadBytes = 256 * kMiB;
constexpr int kMostSpoolRefusals = 3;

constexpr const char* kUnreadable = "UNREADABLE";
constexpr const char* kUnwritable = "UNWRITABLE";
constexpr const char* kConnectionLost = "CONNECTION_LOST";

// Why the task never ran, if that is only for want of room.
std::optional<std::string> NoRoom(const v1::SubmitResult& result) {
  if (result.task().state() == v1::TASK_STATE_DISCARDED) return Outcome(result.task());
  constexpr std::array kForRoom = {Reason::kPoolFull, Reason::kPendingLimit, Reason::kKeyFull,
                                   Reason::kQueueDelay};
  if (std::ranges::count(kForRoom, ReasonNamed(result.refusal().reason())) == 0)
    return std::nullopt;
  return MessageOf(AsError(result.refusal()));
}

// A refusal with no reason is a broken connection.
bool IsCausedByExit(const v1::SubmitResult& result) {
  if (!result.has_refusal()) return result.task().state() == v1::TASK_STATE_RETURNED;
  const std::string& reason = result.refusal().reason();
  return reason.empty() || ReasonNamed(reason) == Reason::kPoolShutDown;
}

bool IsSafeToRepeat(const v1::Refusal& refusal) {
  return !refusal.reason().empty() && refusal.task_id().empty() && !refusal.unsafe_to_repeat();
}

// Tasks differ only in their payloads.
bool IsForThisInput(const v1::Refusal& refusal) {
  return refusal.reason() == kUnreadable || refusal.reason() == kUnwritable ||
         refusal.reason() == kConnectionLost || refusal.field() == "payload";
}

v1::SubmitResult LocalRefusal(std::int64_t index, const absl::Status& error) {
  v1::SubmitResult result;
  result.set_index(index);
  result.mutable_refusal()->set_code(error.raw_code());
  result.mutable_refusal()->set_reason(IsAboutName(error) ? kUnwritable : kUnreadable);
  result.mutable_refusal()->set_message(Shortened(MessageOf(error)));
  return result;
}

void MarkAsLost(v1::SubmitResult& result) {
  result.mutable_refusal()->set_reason(kConnectionLost);
  result.mutable_refusal()->set_message("the server went away, and may have run the task");
}

// The last line of a program's standard error usually says what went wrong.
std::string LastLine(const std::string& log) {
  const std::string text(
      absl::StripTrailingAsciiWhitespace(log.substr(0, log.rfind(kOutputHeading))));
  return text.empty() ? "" : ": " + Shortened(text.substr(text.rfind('\n') + 1), 200);
}

}  // namespace

MapRun::MapRun(const Client& client, MapPlan plan, const EventFd& wake_up)
    : client_(client),
      plan_(std::move(plan)),
      wake_up_(wake_up),
      stream_(std::make_unique<TaskStream>(client, plan_.request, wake_up)),
      file_tasks_(client, plan_.request, wake_up),
      throttle_(plan_.jobs),
      progress_(plan_.quiet, plan_.reads_lines) {}

Exit MapRun::Run() {
  absl::Status status = RunUntilDone();
  status.Update(stop_);
  progress_.Erase();
  if (Interrupts::Caught() == SIGPIPE) return kExitSuccess;  // The reader has all that it wants.
  const bool is_interrupted = Interrupts::Caught() != 0;
  if (status.ok() || output_.next() > 0) progress_.Summarize(status.ok() && !is_interrupted);
  if (is_interrupted) SayInterrupted();
  if (!status.ok()) return status;
  return progress_.has_failures() ? kExitTaskFailed : kExitSuccess;
}

void MapRun::SayInterrupted() const {
  Say("interrupted; the tasks that had not ended are cancelled");
  if (!left_stored_.empty()) Say("tasks that were stored before the server's restart still run");
  if (plan_.reads_lines) return;
  const std::int64_t left = plan_.inputs->total().value_or(0) - progress_.succeeded();
  Say(Count(left, "file") + " left" + (plan_.folder ? "; resume with --skip-existing" : ""));
}

absl::Status MapRun::RunUntilDone() {
  while (true) {
    RETURN_IF_ERROR(RunStream());
    // Once every result is in, it does not matter how the stream ended.
    if (Interrupts::Caught() != 0 || is_done()) return absl::OkStatus();
    if (outage_.ok()) return stream_->why_ended();
    RETURN_IF_ERROR(Reconnect());
  }
}

bool MapRun::is_stream_over() const {
  return outage_.ok() ? stream_->has_ended() : throttle_.is_idle() && !output_.can_flush();
}

absl::Status MapRun::RunStream() {
  while (Interrupts::Caught() == 0 && !is_stream_over()) {
    if (outage_.ok()) RETURN_IF_ERROR(SendInputs());
    if (is_done()) stream_->Close();
    std::vector<v1::SubmitResult> results = stream_->Exchange();
    for (v1::SubmitResult& result : results) RETURN_IF_ERROR(OnResult(result));
    if (stream_->has_ended()) RETURN_IF_ERROR(OnStreamEnded());
    std::vector<FileTasks::Ended> files = file_tasks_.TakeEnded();
    for (FileTasks::Ended& file : files) RETURN_IF_ERROR(OnFileEnded(std::move(file)));
    const bool has_output = output_.can_flush();
    if (has_output) {
      progress_.BeforeOutput();
      RETURN_IF_ERROR(output_.Flush());
    }
    progress_.Draw(plan_.inputs->total());
    if (results.empty() && files.empty() && !has_output && !is_stream_over()) Wait();
  }
  return absl::OkStatus();
}

absl::Status MapRun::OnStreamEnded() {
  const absl::Status why = stream_->why_ended();
  const bool is_outage = IsDisconnected(why) || ReasonOf(why) == Reason::kPoolShutDown;
  if (!plan_.outlasts_restart || !is_outage) return absl::OkStatus();
  outage_.Update(why);
  for (v1::SubmitResult& result : stream_->TakeUnanswered()) RETURN_IF_ERROR(OnResult(result));
  return absl::OkStatus();
}

// A task that may have started is never sent again, since its handler may not be safe to repeat.
bool MapRun::KeepForRestart(v1::SubmitResult& result, bool is_large) {
  if (!plan_.outlasts_restart || !IsCausedByExit(result)) return false;
  const v1::Refusal& refusal = result.refusal();
  outage_.Update(result.has_refusal() ? AsError(refusal) : PoolShutDown(plan_.pool));
  if (result.has_task() || IsSafeToRepeat(refusal)) {
    to_send_.insert(result.index());
  } else if (!refusal.task_id().empty() && !is_large) {
    left_stored_[result.index()] = refusal.task_id();
  } else {
    MarkAsLost(result);
    return false;
  }
  throttle_.Answered();
  return true;
}

absl::Status MapRun::Reconnect() {
  stream_.reset();
  progress_.Erase();
  if (!AwaitRestart(client_, plan_.pool))
    return Interrupts::Caught() != 0 ? absl::OkStatus() : outage_;
  outage_ = absl::OkStatus();
  stream_ = std::make_unique<TaskStream>(client_, plan_.request, wake_up_);
  for (const auto& [index, id] : left_stored_) RETURN_IF_ERROR(AwaitStored(index, id));
  if (Interrupts::Caught() == 0) left_stored_.clear();
  return absl::OkStatus();
}

absl::Status MapRun::AwaitStored(std::int64_t index, const std::string& task_id) {
  v1::GetTaskRequest request;
  request.set_id(task_id);
  request.mutable_wait_timeout()->set_seconds(1);  // So that a signal is soon noticed.
  while (Interrupts::Caught() == 0) {
    absl::StatusOr<v1::GetTaskResponse> response = client_.Call(&Stub::GetTask, request);
    const bool goes_on = response.ok()
                             ? !response->task().has_end_time()
                             : RestartWait(client_, /*is_stored=*/true).Outlast(response.status());
    if (goes_on) continue;
    v1::SubmitResult result;
    result.set_index(index);
    if (response.ok()) {
      result.mutable_task()->Swap(response->mutable_task());
    } else if (ReasonOf(response.status()) == Reason::kUnknownTask) {
      MarkAsLost(result);
    } else {
      return Interrupts::Caught() != 0 ? absl::OkStatus() : response.status();
    }
    throttle_.Sent();
    return OnResult(result);
  }
  return absl::OkStatus();
}

absl::Status MapRun::SendInputs() {
  throttle_.WidenIfDue(Clock::now());
  while (true) {
    // After a stop these meet the same refusal, which is how they end.
    if (!to_send_.empty()) {
      const bool is_large = !payloads_[*to_send_.begin()];
      if (!throttle_.has_room() || (is_large && file_tasks_.count() >= plan_.file_jobs)) break;
      Send(to_send_.extract(to_send_.begin()).value());
      continue;
    }
    if (!stop_.ok()) break;
    RETURN_IF_ERROR(plan_.inputs->ReadAhead());
    if (!throttle_.has_room() || payload_bytes_ >= kPayloadBytes || output_.is_full()) break;
    std::optional<absl::StatusOr<std::string>> payload = plan_.inputs->Take();
    if (!payload) break;
    const std::int64_t index = next_index_++;
    if (payload->ok()) {
      payload_bytes_ += std::ssize(**payload);
      payloads_[index] = **std::move(payload);
    } else if (!absl::IsOutOfRange(payload->status())) {
      v1::SubmitResult result = LocalRefusal(index, payload->status());
      RETURN_IF_ERROR(Deliver(result));
      continue;
    }
    payloads_.try_emplace(index);
    to_send_.insert(index);
  }
  return absl::OkStatus();
}

void MapRun::Send(std::int64_t index) {
  throttle_.Sent();
  if (const std::optional<std::string>& payload = payloads_[index])
    return stream_->Add(index, *payload);
  file_tasks_.Start(index, plan_.inputs->Label(index), OutputPath(index));
}

std::string MapRun::OutputPath(std::int64_t index) const {
  return plan_.folder ? plan_.folder->PathFor(plan_.inputs->FileName(index)) : "";
}

absl::Status MapRun::OnFileEnded(FileTasks::Ended ended) {
  const absl::Status& error = ended.result.status();
  if (!error.ok() && !IsAboutName(error) && !absl::IsNotFound(error)) return error;
  v1::SubmitResult result =
      error.ok() ? *std::move(ended.result) : LocalRefusal(ended.index, error);
  return OnResult(result, std::move(ended.output));
}

absl::Status MapRun::OnResult(v1::SubmitResult& result, std::unique_ptr<Draft> draft) {
  if (KeepForRestart(result, /*is_large=*/draft != nullptr)) return absl::OkStatus();
  // A file for which the spool has no room, though it is the only one, may never fit.
  if (draft && result.refusal().reason() == NameOf(Reason::kPendingLimit) &&
      file_tasks_.count() == 0 && ++spool_refusals_[result.index()] >= kMostSpoolRefusals) {
    result.mutable_refusal()->set_field("payload");
  } else if (const std::optional<std::string> why = NoRoom(result)) {
    if (!std::exchange(has_backed_off_, true)) progress_.Note("backing off: " + *why);
    throttle_.Refused(Clock::now());
    to_send_.insert(result.index());
    return absl::OkStatus();
  }
  throttle_.Answered();
  const std::optional<std::string> payload = std::move(payloads_.extract(result.index()).mapped());
  payload_bytes_ -= payload ? std::ssize(*payload) : 0;
  // The server may take less in one piece than this program sends.
  if (payload && result.refusal().field() == "payload" &&
      plan_.inputs->IsRegularFile(result.index())) {
    payloads_[result.index()] = std::nullopt;
    to_send_.insert(result.index());
    return absl::OkStatus();
  }
  return Deliver(result, std::move(draft));
}

absl::Status MapRun::WriteFile(v1::SubmitResult& result, std::unique_ptr<Draft> draft) {
  if (!draft) {
    ASSIGN_OR_RETURN(draft, Draft::Create(OutputPath(result.index())));
    RETURN_IF_ERROR(draft->Write(result.task().output()));
  }
  result.mutable_task()->clear_output();
  return draft->Publish();
}

absl::Status MapRun::Deliver(v1::SubmitResult& result, std::unique_ptr<Draft> draft) {
  if (plan_.folder && HasSucceeded(result.task())) {
    const absl::Status written = WriteFile(result, std::exchange(draft, nullptr));
    if (!written.ok() && !IsAboutName(written)) return written;
    if (!written.ok()) result = LocalRefusal(result.index(), written);
  }
  Report(result);
  std::string output;
  if (plan_.json) {
    output = "{\"input\":" + JsonString(plan_.inputs->Label(result.index())) + "," +
             JsonLine(result).substr(1);
  } else if (!plan_.folder && HasSucceeded(result.task())) {
    if (draft) return output_.Add(result.index(), draft->TakeFile());
    output = std::move(*result.mutable_task()->mutable_output());
    if (plan_.reads_lines && !output.ends_with('\n')) output += '\n';
  }
  return output_.Add(result.index(), std::move(output));
}

void MapRun::Report(const v1::SubmitResult& result) {
  const auto label = [&] { return plan_.inputs->Label(result.index()); };
  if (result.has_refusal() && !IsForThisInput(result.refusal())) {
    stop_.Update(AsError(result.refusal()));  // It is said once, at the end.
  } else if (result.has_refusal()) {
    progress_.Failed(result.refusal().reason() == kConnectionLost ? "lost" : "refused",
                     label() + ": " + MessageOf(AsError(result.refusal())));
  } else if (const v1::Task& task = result.task(); !HasSucceeded(task)) {
    const std::string kind = task.has_failure() ? task.failure().reason() : Word(task.state());
    progress_.Failed(kind, label() + ": " + Outcome(task) + LastLine(task.log()));
  } else {
    progress_.Succeeded();
    if (!plan_.json) progress_.ShowLog(task.log());
  }
}

void MapRun::Wait() {
  std::array fds = {
      Readable(wake_up_.fd()),
      Readable(stop_.ok() && outage_.ok() && to_send_.empty() ? plan_.inputs->fd() : -1)};
  Poll(fds, std::min(progress_.next_draw(), outage_.ok() ? throttle_.next_widening() : kNever));
  wake_up_.Clear();
}

}  // namespace threadmill::service
