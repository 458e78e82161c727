#include "service/backends/local/journal/journal.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/numbers.h"
#include "service/base/log.h"

namespace threadmill::service::journal {
namespace {

// These bound a transaction, and so the write-ahead log and the wait of the next one.
constexpr std::size_t kMostWritesInCommit = 8192;
constexpr std::int64_t kMostBytesInCommit = 4 * kMiB;
// How long a change that nobody waits for may wait for one that somebody does.
constexpr std::chrono::milliseconds kLinger(5);
// No attempt begins while more writes than this wait, so the `StartLog` cannot come round to a
// start that no row has yet.
constexpr std::int64_t kLargestBacklog = StartLog::kCapacity / 4;
// With so many outputs that cannot be saved, the fault is not that of one large file.
constexpr std::int64_t kMostUnsavedOutputs = 4;
// Fewer free pages than this are kept for the next tasks.
constexpr std::int64_t kSparePages = 1024;

bool NeedsFile(const Subject& task, const TaskChange& change) {
  const TaskHandle::Snapshot& now = change.status.snapshot;
  return (change.is_new && PayloadFileSize(task.request()) > 0) ||
         OutputFileSize(now.state, now.output.size) > 0;
}

// Nothing for an id that is not a local task's.
std::optional<std::uint64_t> NumberInId(const std::string& id) {
  constexpr std::size_t kInstanceSize = 16;
  std::uint64_t number = 0;
  if (id.find('-') != kInstanceSize || !absl::SimpleAtoi(id.substr(kInstanceSize + 1), &number))
    return std::nullopt;
  return number;
}

}  // namespace

void Journal::Close() {
  if (!file_savers_) return;
  Stop();
  Join();
  const auto is_left = [this] {
    const Lock lock(mutex_);
    return !queue_.empty();
  };
  while (is_left() && CommitNext()) continue;
  file_savers_->Shutdown();
  file_savers_->AwaitTermination();
  while (is_left() && CommitNext()) continue;
  folder_.Remove(unnamed_files_);
  file_savers_ = nullptr;
  running_.clear();
  std::deque<Write> unwritten;  // Destroyed after the unlock.
  std::vector<TaskWrite> unsaved;
  const Lock lock(mutex_);
  unwritten.swap(queue_);
  unsaved.swap(unsaved_);
  if (unwritten.empty() && unsaved.empty()) return;
  Log(Level::kError, "journal closed with changes unwritten",
      {{"count", std::ssize(unwritten) + std::ssize(unsaved)}});
}

void Journal::Push(Write write, Haste haste) {
  queue_.push_back(std::move(write));
  ++backlog_;
  const bool is_now = haste == Haste::kAwaited;
  if (is_now ? commit_by_ == Deadline() : commit_by_ != kNever) return;
  commit_by_ = is_now ? Deadline() : After(kLinger);
  Wake();
}

void Journal::Add(std::shared_ptr<Subject> task, Haste haste) {
  const Lock lock(mutex_);
  Push(TaskWrite{std::move(task)}, haste);
}

void Journal::Add(Note note, std::uint64_t number, bool has_files) {
  const Lock lock(mutex_);
  Push(NoteWrite{note, has_files, number}, Haste::kLater);
}

void Journal::Add(TickRow tick) {
  const Lock lock(mutex_);
  Push(std::make_unique<TickRow>(std::move(tick)), Haste::kLater);
}

void Journal::Hurry() {
  const Lock lock(mutex_);
  if (queue_.empty()) return;
  commit_by_ = {};
  Wake();
}

absl::Status Journal::Unwritable(const absl::Status& error) const {
  return Refuse(Reason::kStoreUnavailable,
                "the server cannot write to data_dir: ", error.message());
}

absl::Status Journal::CheckUp() const {
  if (!is_failing_) return absl::OkStatus();
  const Lock lock(mutex_);
  return error_.ok() ? absl::OkStatus() : Unwritable(error_);
}

bool Journal::is_stalled() const { return is_failing_ || unsaved_outputs_ >= kMostUnsavedOutputs; }

void Journal::WhenNotStalled(std::function<void()> resume) {
  const Lock lock(mutex_);
  to_resume_.push_back(std::move(resume));
  if (!is_stalled()) Wake();
}

void Journal::ResumeUnlessStalled() {
  std::vector<std::function<void()>> waiting;
  if (const Lock lock(mutex_); !is_stalled()) waiting.swap(to_resume_);
  for (const std::function<void()>& resume : waiting) resume();
}

// A task that changed while it was being written adds itself again, behind the first barrier.
absl::Status Journal::Flush() {
  for (int round = 0; round < 2; ++round) {
    const Lock lock(mutex_);
    if (!error_.ok()) return Unwritable(error_);
    const std::int64_t barrier = ++barriers_added_;
    Push(Barrier{}, Haste::kAwaited);
    while (barriers_passed_ < barrier && error_.ok()) progressed_.wait(mutex_);
    if (barriers_passed_ < barrier) return Unwritable(error_);
  }
  return absl::OkStatus();
}

void Journal::Await(absl::FunctionRef<bool()> is_done) {
  if (is_done()) return;
  const Lock lock(mutex_);
  while (!is_done()) progressed_.wait(mutex_);
}

void Journal::RecordStart(const AttemptStart& start) {
  Await([this] { return backlog_ <= kLargestBacklog || is_failing_; });
  starts_.Add(start);
}

JournalFigures Journal::figures() const {
  return {.is_up = !is_failing_ && unsaved_outputs_ == 0,
          .commits = commits_,
          .errors = errors_,
          .bytes = folder_.size()};
}

Deadline Journal::Step() {
  const auto commit_due = [this] {
    const Lock lock(mutex_);
    if (!unsaved_.empty()) next_tidying_ = std::min(next_tidying_, After(kPollInterval));
    return is_failing_ ? next_try_ : commit_by_;
  };
  if (Clock::now() >= commit_due()) {
    CommitNext();
    next_tidying_ = std::min(next_tidying_, After(kPollInterval));
  }
  if (Clock::now() >= next_tidying_) {
    next_tidying_ = kNever;
    if (TidyUp()) next_tidying_ = std::min(next_tidying_, After(kPollInterval));
  }
  ResumeUnlessStalled();
  const Deadline due = commit_due();
  return std::min(due, next_tidying_);
}

bool Journal::CommitNext() {
  std::vector<Write> batch;
  {
    const Lock lock(mutex_);
    const auto end =
        queue_.begin() + static_cast<std::ptrdiff_t>(std::min(queue_.size(), kMostWritesInCommit));
    batch.assign(std::make_move_iterator(queue_.begin()), std::make_move_iterator(end));
    queue_.erase(queue_.begin(), end);
    commit_by_ = queue_.empty() ? kNever : Deadline();
  }
  const absl::Status committed = Commit(batch);
  committed.ok() ? OnCommitted(batch) : OnFailed(batch, committed);
  return committed.ok();
}

// What does not fit goes from `batch` back to the queue.
absl::Status Journal::Commit(std::vector<Write>& batch) {
  RETURN_IF_ERROR(file_->Begin());
  if (is_failing_) RETURN_IF_ERROR(file_->WriteInstance(instance_));
  auto next = batch.begin();
  for (std::int64_t bytes = 0; next != batch.end() && bytes < kMostBytesInCommit; ++next) {
    ASSIGN_OR_RETURN(const std::int64_t written, Apply(*next));
    bytes += written;
  }
  if (next != batch.end()) {
    const Lock lock(mutex_);
    queue_.insert(queue_.begin(), std::make_move_iterator(next),
                  std::make_move_iterator(batch.end()));
    batch.erase(next, batch.end());
    commit_by_ = {};
  }
  return file_->Commit();
}

absl::StatusOr<std::int64_t> Journal::Apply(Write& write) {
  if (auto* const task = std::get_if<TaskWrite>(&write)) {
    if (!task->change) task->change = std::make_unique<TaskChange>(task->task->TakeChange());
    if (task->has_saved_files || !NeedsFile(*task->task, *task->change))
      return ApplyTask(*task->task, *task->change);
    // An earlier process may have left a file of that name, whose removal has been put off.
    const FileKey output = {task->task->number(), Content::kOutput};
    std::erase(unnamed_files_, output);
    std::erase(doubtful_files_, output);
    SaveFilesOf(std::move(*task));
    write = {};
  } else if (const auto* const note = std::get_if<NoteWrite>(&write)) {
    RETURN_IF_ERROR(note->note == Note::kFollowedUp ? file_->SettleFollowUp(note->number)
                    : note->note == Note::kRerun    ? file_->MarkRerun(note->number)
                    : note->note == Note::kEvicted  ? file_->EvictTask(note->number)
                                                    : file_->DeleteTask(note->number));
  } else if (const auto* const tick = std::get_if<std::unique_ptr<TickRow>>(&write)) {
    RETURN_IF_ERROR(file_->WriteTick(**tick));
  }
  return 0;
}

absl::StatusOr<std::int64_t> Journal::ApplyTask(Subject& task, const TaskChange& change) {
  const TaskStatus& status = change.status;
  const TaskHandle::Snapshot& now = status.snapshot;
  const std::int64_t in_row = std::min(task.request().size(), kLargestInRow);
  if (change.is_new) {
    RETURN_IF_ERROR(file_->InsertTask(task.number(), instance_, task, status));
    RETURN_IF_ERROR(SettleOrigin(task));
    if (now.state < TaskState::kRunning && !status.is_cancelling) return in_row;
  }
  std::string output;
  if (now.state == TaskState::kSucceeded && OutputFileSize(now.state, now.output.size) == 0) {
    ASSIGN_OR_RETURN(output, task.ReadOutput(now.output.attempt, 0, now.output.size));
  }
  RETURN_IF_ERROR(file_->UpdateTask(task.number(), task.pool_name(), status, output));
  if (change.plan) RETURN_IF_ERROR(file_->WritePlan(task.number(), *change.plan));
  return in_row + std::ssize(output) + std::ssize(status.log) +
         (change.plan ? std::ssize(*change.plan) : 0);
}

// In the commit that stores the task, so that no crash makes a follow-up, rerun or tick twice.
absl::Status Journal::SettleOrigin(const Subject& task) {
  const Origin* const origin = task.request().origin.get();
  if (origin == nullptr) return absl::OkStatus();
  if (const auto number = NumberInId(origin->follow_up_of)) return file_->SettleFollowUp(*number);
  if (const auto number = NumberInId(origin->rerun_of)) return file_->MarkRerun(*number);
  if (!origin->tick) return absl::OkStatus();
  return file_->WriteTick({*origin->tick, MadeTask{task.id(), task.create_time()}});
}

void Journal::OnCommitted(std::vector<Write>& batch) {
  ++commits_;
  if (is_failing_) {
    Log(Level::kInfo, "journal is available again");
    const Lock lock(mutex_);
    error_ = {};
    is_failing_ = false;
  }
  std::ranges::copy(std::exchange(doubtful_files_, {}), std::back_inserter(unnamed_files_));
  std::int64_t barriers = 0;
  for (Write& write : batch) {
    barriers += std::holds_alternative<Barrier>(write) ? 1 : 0;
    if (const auto* const note = std::get_if<NoteWrite>(&write);
        note != nullptr && note->has_files) {
      unnamed_files_.emplace_back(note->number, Content::kPayload);
      unnamed_files_.emplace_back(note->number, Content::kOutput);
    }
    const auto* const written = std::get_if<TaskWrite>(&write);
    if (written == nullptr) continue;
    Subject& task = *written->task;
    const TaskHandle::Snapshot& now = written->change->status.snapshot;
    if (now.state == TaskState::kSucceeded && PayloadFileSize(task.request()) > 0)
      unnamed_files_.emplace_back(task.number(), Content::kPayload);
    if (now.state == TaskState::kRunning) {
      running_[task.number()] = {written->task, now.output};
    } else if (!running_.empty()) {
      running_.erase(task.number());
    }
    task.OnWritten(*written->change);
  }
  {
    const Lock lock(mutex_);
    barriers_passed_ += barriers;
    backlog_ -= std::ssize(batch);
  }
  progressed_.notify_all();
}

// SQLite writes a failed transaction's pages afresh when it is tried again, so the next fsync
// covers them all. Until then a crash might yet bring that transaction back.
void Journal::OnFailed(std::vector<Write>& batch, const absl::Status& error) {
  file_->Rollback();
  file_->EmptyWriteAheadLog();
  ++errors_;
  next_try_ = After(kPollInterval);
  if (!is_failing_) {
    Log(Level::kError, "journal is unavailable",
        {{"data_dir", folder_.path()}, {"error", MessageOf(error)}});
  }
  const std::size_t tried = absl::IsResourceExhausted(error) ? 0 : batch.size();
  {
    const Lock lock(mutex_);
    error_ = absl::UnknownError(error.message());
    is_failing_ = true;
    std::ranges::move(std::exchange(queue_, {}), std::back_inserter(batch));
  }
  std::deque<Write> kept;
  for (std::size_t i = 0; i < batch.size(); ++i) {
    auto* const write = std::get_if<TaskWrite>(&batch[i]);
    if (write != nullptr) {
      const bool is_new = !write->task->is_written();
      write->task->OnNotWritten(is_new && i < tried ? UnsafeToRepeat(Unwritable(error))
                                                    : Unwritable(error));
      if (is_new && write->has_saved_files)
        doubtful_files_.emplace_back(write->task->number(), Content::kPayload);
      if (is_new) continue;
    }
    kept.push_back(std::move(batch[i]));
  }
  {
    const Lock lock(mutex_);
    backlog_ -= std::ssize(batch) - std::ssize(kept);
    std::ranges::move(queue_, std::back_inserter(kept));
    queue_.swap(kept);
  }
  progressed_.notify_all();
}

void Journal::SaveFilesOf(TaskWrite write) {
  Task save = [this, saving = std::move(write)]() mutable {
    const absl::Status saved = SaveFile(*saving.task, *saving.change);
    if (!saved.ok()) {
      ++errors_;
      if (!std::exchange(saving.is_unsaved, true)) {
        unsaved_outputs_ += saving.change->is_new ? 0 : 1;
        Log(Level::kError, "file not stored",
            {{"task", saving.task->id()}, {"error", MessageOf(saved)}});
      }
      saving.task->OnNotWritten(Unwritable(saved));
    } else if (saving.is_unsaved) {
      --unsaved_outputs_;
    }
    const Lock lock(mutex_);
    saving.has_saved_files = saved.ok();
    if (saved.ok()) {
      Push(std::move(saving), Haste::kAwaited);
    } else if (saving.change->is_new) {
      progressed_.notify_all();
    } else {
      unsaved_.push_back(std::move(saving));
      Wake();
    }
  };
  // There is no saver once the journal closes, or if no thread can start.
  if (!file_savers_->Offer(save).status.ok()) save();
}

// A new task has not run, or has only forked, so it has no output.
absl::Status Journal::SaveFile(const Subject& task, const TaskChange& change) {
  if (!change.is_new) {
    const OutputExtent& output = change.status.snapshot.output;
    return folder_.Save({task.number(), Content::kOutput}, output.size, [&](std::int64_t offset) {
      return task.ReadOutput(output.attempt, offset, kMiB);
    });
  }
  const Request& request = task.request();
  const SpoolFile* const file = request.payload_file ? request.payload_file->file.get() : nullptr;
  const auto read = [&](std::int64_t offset) -> absl::StatusOr<std::string> {
    if (file != nullptr) return file->Read(offset, kMiB);
    return request.payload.substr(offset, kMiB);
  };
  return folder_.Save({task.number(), Content::kPayload}, PayloadFileSize(request), read,
                      file != nullptr ? file->path() : "");
}

bool Journal::TidyUp() {
  for (const auto& [number, running] : running_) running.task->SaveIfAheadOf(running.written);
  std::vector<TaskWrite> unsaved;
  {
    const Lock lock(mutex_);
    unsaved.swap(unsaved_);
  }
  for (TaskWrite& write : unsaved) SaveFilesOf(std::move(write));
  if (!unnamed_files_.empty() && folder_.Remove(unnamed_files_)) unnamed_files_.clear();
  if (is_failing_) return true;

  const std::int64_t free_pages = file_->CountFreePages().value_or(0);
  if (free_pages > (is_shrinking_ ? 0 : kSparePages) && file_->ReleaseFreePages().ok()) {
    is_shrinking_ = true;
    next_tidying_ = After(kLinger);
  } else if (std::exchange(is_shrinking_, false)) {
    file_->EmptyWriteAheadLog();
  }
  return !running_.empty() || !unnamed_files_.empty();
}

}  // namespace threadmill::service::journal
