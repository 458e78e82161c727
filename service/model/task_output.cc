#include "service/model/task_output.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "service/base/text.h"

namespace threadmill::service {

namespace {

constexpr std::int64_t kLargestInMemory = kMiB;
constexpr std::size_t kLongestRecordedMessage = 256;

}  // namespace

std::string Children::Encode(const std::optional<Children>& children) {
  if (!children) return "";
  return absl::StrCat(children->total, " ", children->succeeded, " ", children->failed);
}

std::optional<Children> Children::Decode(const std::string& text) {
  if (text.empty()) return std::nullopt;
  Children children;
  std::istringstream(text) >> children.total >> children.succeeded >> children.failed;
  return children;
}

Progress Children::progress() const {
  const int ended = succeeded + failed;
  return {total == 0 ? 1 : static_cast<double>(ended) / total,
          absl::StrCat(ended, " of ", total, " children have ended")};
}

LogTail LogTail::After(std::int64_t offset, std::string_view bytes, std::int64_t end) {
  const std::int64_t count =
      std::clamp<std::int64_t>(end - offset, 0, std::min<std::int64_t>(std::ssize(bytes), kLimit));
  return {std::string(bytes.substr(bytes.size() - count)), end};
}

TaskOutput::Extras& TaskOutput::extras() {
  if (!extras_) extras_ = std::make_unique<Extras>();
  return *extras_;
}

void TaskOutput::DropOutput() {
  std::string().swap(output_);
  if (extras_) extras_->file = nullptr;
}

void TaskOutput::CallListeners() {
  if (!extras_) return;
  for (const ChangeListener::weak_type& weak : extras_->listeners) {
    if (const ChangeListener listener = weak.lock()) (*listener)();
  }
}

void TaskOutput::Restart() {
  const Lock lock(mutex_);
  ++attempt_;
  DropOutput();
  if (extras_) extras_->progress.reset();
  CallListeners();
}

void TaskOutput::Discard() {
  const Lock lock(mutex_);
  DropOutput();
}

absl::Status TaskOutput::Append(std::string_view bytes, Spool* spool) {
  std::shared_ptr<SpoolFile> target;
  std::string_view earlier;  // Only this thread changes it.
  {
    const Lock lock(mutex_);
    if (file() != nullptr) {
      target = extras_->file;
    } else if (spool == nullptr || std::ssize(output_) + std::ssize(bytes) <= kLargestInMemory) {
      output_ += bytes;
      CallListeners();
      return absl::OkStatus();
    }
    earlier = output_;
  }
  if (!target) {
    ASSIGN_OR_RETURN(target, spool->CreateFile());
    RETURN_IF_ERROR(target->Append(earlier));
  }
  RETURN_IF_ERROR(target->Append(bytes));
  const Lock lock(mutex_);
  std::string().swap(output_);
  extras().file = std::move(target);
  CallListeners();
  return absl::OkStatus();
}

absl::Status TaskOutput::AppendLast(std::string bytes, Spool* spool) {
  if (const Lock lock(mutex_); spool == nullptr && output_.empty()) {
    output_.swap(bytes);
    return absl::OkStatus();
  }
  return Append(bytes, spool);
}

std::string TaskOutput::Take() {
  const Lock lock(mutex_);
  return std::exchange(output_, {});
}

void TaskOutput::AppendLog(std::string_view bytes) {
  std::shared_ptr<LogSink> sink;
  {
    const Lock lock(mutex_);
    log_ += bytes;
    TrimLog();
    CallListeners();
    if (extras_) sink = extras_->log_sink.lock();
  }
  if (sink) sink->Add(bytes);
}

void TaskOutput::DropLog() {
  const Lock lock(mutex_);
  if (log_.empty()) return;
  extras().dropped_log += std::ssize(log_);
  std::string("[the log is not retained]\n").swap(log_);
}

void TaskOutput::CopyLogTo(const std::shared_ptr<LogSink>& sink) {
  const Lock lock(mutex_);
  extras().log_sink = sink;
}

void TaskOutput::TrimLog() {
  if (std::ssize(log_) > 2 * LogTail::kLimit) {
    extras().dropped_log += std::ssize(log_) - LogTail::kLimit;
    log_ = log_.substr(log_.size() - LogTail::kLimit);
  }
}

void TaskOutput::Restore(const LogTail& log, AttemptHistory history) {
  const Lock lock(mutex_);
  log_ = log.bytes;
  if (log.end > std::ssize(log_)) extras().dropped_log = log.end - std::ssize(log_);
  if (history) extras().history = std::move(history);
}

void TaskOutput::RestoreOutput(const OutputExtent& extent, std::string bytes,
                               std::shared_ptr<SpoolFile> file) {
  const Lock lock(mutex_);
  attempt_ = extent.attempt;
  output_ = std::move(bytes);
  if (file) extras().file = std::move(file);
  if (extent.progress) extras().progress = extent.progress;
  if (extent.children) extras().children = extent.children;
}

int TaskOutput::NumberAttempt(int least, bool has_begun) {
  const Lock lock(mutex_);
  const int number =
      std::max(least, extras_ && extras_->history ? extras_->history->back().number + 1 : 1);
  if (!log_.empty() && !has_begun) {
    absl::StrAppend(&log_, log_.ends_with('\n') ? "" : "\n", "[attempt ", number, "]\n");
    TrimLog();
  }
  return number;
}

void TaskOutput::AddToHistory(AttemptRecord record) {
  // As it is stored, so that it reads the same after a restart.
  for (absl::Time* time : {&record.start_time, &record.end_time})
    *time = absl::FromUnixMicros(absl::ToUnixMicros(*time));
  if (record.failure)
    record.failure->message = Shortened(record.failure->message, kLongestRecordedMessage);
  const Lock lock(mutex_);
  std::vector<AttemptRecord> records;
  if (extras().history) records = *extras_->history;
  if (records.size() == kMostAttemptRecords) records.erase(records.begin());
  records.push_back(std::move(record));
  extras_->history = std::make_shared<const std::vector<AttemptRecord>>(std::move(records));
}

void TaskOutput::SetProgress(Progress progress) {
  const Lock lock(mutex_);
  extras().progress = std::move(progress);
  CallListeners();
}

void TaskOutput::SetChildren(Children children) {
  const Lock lock(mutex_);
  extras().children = children;
  extras_->progress = children.progress();
  CallListeners();
}

void TaskOutput::SetPlan(std::shared_ptr<const std::string> plan) {
  const Lock lock(mutex_);
  extras().plan = std::move(plan);
}

std::shared_ptr<const std::string> TaskOutput::plan() const {
  const Lock lock(mutex_);
  return extras_ ? extras_->plan : nullptr;
}

OutputExtent TaskOutput::extent() const {
  const Lock lock(mutex_);
  return {.attempt = attempt_,
          .size = file() != nullptr ? file()->size() : std::ssize(output_),
          .is_on_disk = file() != nullptr,
          .log_end = log_end(),
          .progress = extras_ ? extras_->progress : std::nullopt,
          .history = extras_ ? extras_->history : nullptr,
          .children = extras_ ? extras_->children : std::nullopt};
}

std::int64_t TaskOutput::size() const {
  const Lock lock(mutex_);
  return file() != nullptr ? file()->size() : std::ssize(output_);
}

absl::StatusOr<std::string> TaskOutput::Read(int attempt, std::int64_t offset,
                                             std::int64_t most) const {
  std::shared_ptr<SpoolFile> source;
  {
    const Lock lock(mutex_);
    if (attempt != attempt_) return "";
    if (file() == nullptr)
      return output_.substr(std::min<std::size_t>(offset, output_.size()), most);
    source = extras_->file;
  }
  return source->Read(offset, most);
}

LogTail TaskOutput::ReadLog(std::int64_t offset) const {
  const Lock lock(mutex_);
  return LogTail::After(offset, log_, log_end());
}

std::int64_t TaskOutput::footprint() const {
  const Lock lock(mutex_);
  const std::size_t records = extras_ && extras_->history ? extras_->history->size() : 0;
  return std::ssize(output_) + std::ssize(log_) +
         (extras_ && extras_->plan ? std::ssize(*extras_->plan) : 0) +
         static_cast<std::int64_t>(records * (sizeof(AttemptRecord) + kLongestRecordedMessage));
}

void TaskOutput::Follow(const ChangeListener& listener) {
  const Lock lock(mutex_);
  std::erase_if(extras().listeners, [](const auto& weak) { return weak.expired(); });
  extras_->listeners.push_back(listener);
}

void TaskOutput::Notify() {
  const Lock lock(mutex_);
  CallListeners();
}

}  // namespace threadmill::service
