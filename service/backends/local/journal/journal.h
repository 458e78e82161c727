// Writes the changes of local tasks to `data_dir`.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "service/backends/backend.h"
#include "service/backends/local/journal/reader.h"
#include "service/backends/local/journal/start_log.h"
#include "service/backends/local/numbered_task.h"
#include "service/base/background_loop.h"

namespace threadmill::service::journal {

struct TaskChange {
  bool is_new = false;
  TaskStatus status = {};
  std::shared_ptr<const std::string> plan = {};  // Set if it has changed. Empty is none.
};

// A task that the journal writes. After `Journal::Add` it gets `TakeChange`, and then `OnWritten`,
// on the journal's threads. Until then it must not be added again, nor change its request.
class Subject : public NumberedTask {
 public:
  using NumberedTask::NumberedTask;

  // Whether it has had an `OnWritten`, or comes from an earlier process.
  virtual bool is_written() const = 0;
  // How it stands now.
  virtual TaskChange TakeChange() = 0;
  virtual void OnWritten(const TaskChange& change) = 0;
  // The journal gives up a task that it has never written. It tries any other again later.
  virtual void OnNotWritten(const absl::Status& refusal) = 0;
  // For a running task, twice a second. It adds itself if it has logged more than `written` says.
  virtual void SaveIfAheadOf(const OutputExtent& written) = 0;
};

// What the journal found at start-up.
class Contents {
 public:
  virtual ~Contents() = default;

  virtual void AddResult(Summary result) = 0;
  // By number. Its state is RUNNING if an attempt was cut short. `output` may be null.
  virtual void AddUnfinished(TaskRow& task, std::shared_ptr<SpoolFile> output) = 0;
  // Returns whether to keep it.
  virtual bool AddTick(const TickRow& tick) = 0;
};

// One thread commits all that has been added since its last commit, and writes a task that changed
// several times once. Large payloads and outputs are first saved by other threads, so they hold up
// no other task. While commits fail, it keeps what it has been given and tries again twice a
// second. Thread-safe. It holds no lock while it calls a task.
class Journal final : public BackgroundLoop {
 public:
  // What becomes of a task's row after its end.
  enum class Note : std::uint8_t { kFollowedUp, kRerun, kEvicted, kDeleted };
  // Whether someone waits for the commit. If not, it is put off a little, to share another's.
  enum class Haste : std::uint8_t { kAwaited, kLater };

  // Takes the folder, and gives `contents` all that it holds. An error says what to do.
  static absl::StatusOr<std::unique_ptr<Journal>> Open(const Config& config,
                                                       const BackendContext& context,
                                                       Contents& contents);
  Journal(std::string folder, std::string instance)
      : folder_(std::move(folder)), instance_(std::move(instance)) {}
  ~Journal() override { Close(); }
  // Writes what is left, if it can. Nothing may be added afterwards.
  void Close() ABSL_LOCKS_EXCLUDED(mutex_);

  void Add(std::shared_ptr<Subject> task, Haste haste) ABSL_LOCKS_EXCLUDED(mutex_);
  // With `has_files`, an eviction or a deletion also removes the task's files.
  void Add(Note note, std::uint64_t number, bool has_files = false) ABSL_LOCKS_EXCLUDED(mutex_);
  void Add(TickRow tick) ABSL_LOCKS_EXCLUDED(mutex_);
  // Someone has begun to wait for what was added.
  void Hurry() ABSL_LOCKS_EXCLUDED(mutex_);

  // OK, or while commits fail the refusal for a task that would have to be stored.
  absl::Status CheckUp() const ABSL_LOCKS_EXCLUDED(mutex_);

  // While this is true, no attempt at a stored task may begin: its result could not be stored, and
  // would stay in memory.
  bool is_stalled() const;
  // Has `resume` called on the journal's thread, once it is not stalled.
  void WhenNotStalled(std::function<void()> resume) ABSL_LOCKS_EXCLUDED(mutex_);

  // These three block.
  // Until what was added is committed, or a commit fails.
  absl::Status Flush() ABSL_LOCKS_EXCLUDED(mutex_);
  // `is_done` is asked again after each `OnWritten` or `OnNotWritten`. It must take no lock.
  void Await(absl::FunctionRef<bool()> is_done) ABSL_LOCKS_EXCLUDED(mutex_);
  // Before an attempt begins, and after its task was added. It waits while the commits lag far.
  void RecordStart(const AttemptStart& start) ABSL_LOCKS_EXCLUDED(mutex_);

  const std::string& id() const { return identity_.id; }
  // The process that had the folder before this one.
  const std::string& last_instance() const { return identity_.last_instance; }
  // No row and no file that it found has a higher one.
  std::uint64_t last_number() const { return last_number_; }
  const std::shared_ptr<Reader>& reader() const { return reader_; }
  JournalFigures figures() const;

 private:
  struct TaskWrite {
    std::shared_ptr<Subject> task;
    std::unique_ptr<TaskChange> change = {};  // Null until its turn has come.
    bool has_saved_files = false;
    bool is_unsaved = false;  // Saving its file has failed before.
  };
  struct NoteWrite {
    Note note;
    bool has_files;
    std::uint64_t number;
  };
  struct Barrier {};  // For `Flush`.
  using Write =
      std::variant<std::monostate, TaskWrite, NoteWrite, std::unique_ptr<TickRow>, Barrier>;
  struct Running {
    std::shared_ptr<Subject> task;
    OutputExtent written;
  };

  // journal_recovery.cc
  absl::Status OpenFiles(const Config& config, Spool& spool);
  absl::Status Recover(Contents& contents);
  absl::Status ReadContents(Contents& contents, std::set<FileKey>& files,
                            std::vector<TaskRow>& started, std::vector<std::string>& dropped_ticks);

  // journal.cc
  void Push(Write write, Haste haste) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);
  void ResumeUnlessStalled() ABSL_LOCKS_EXCLUDED(mutex_);
  // Returns whether the commit worked.
  bool CommitNext() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Commit(std::vector<Write>& batch) ABSL_LOCKS_EXCLUDED(mutex_);
  // Returns about how many bytes it wrote.
  absl::StatusOr<std::int64_t> Apply(Write& write);
  absl::StatusOr<std::int64_t> ApplyTask(Subject& task, const TaskChange& change);
  absl::Status SettleOrigin(const Subject& task);
  void OnCommitted(std::vector<Write>& batch) ABSL_LOCKS_EXCLUDED(mutex_);
  void OnFailed(std::vector<Write>& batch, const absl::Status& error) ABSL_LOCKS_EXCLUDED(mutex_);
  void SaveFilesOf(TaskWrite write) ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status SaveFile(const Subject& task, const TaskChange& change);
  // Returns whether there is more to do later.
  bool TidyUp() ABSL_LOCKS_EXCLUDED(mutex_);
  absl::Status Unwritable(const absl::Status& error) const;

  DataFolder folder_;
  const std::string instance_;
  JournalFile::Identity identity_;
  std::uint64_t last_number_ = 0;
  StartLog starts_;
  std::atomic<std::int64_t> commits_ = 0;
  std::atomic<std::int64_t> errors_ = 0;
  std::atomic<bool> is_failing_ = false;
  std::atomic<std::int64_t> backlog_ = 0;  // Added, and not yet committed.
  std::atomic<std::int64_t> unsaved_outputs_ = 0;

  // For the committing thread.
  std::optional<JournalFile> file_;
  absl::flat_hash_map<std::uint64_t, Running> running_;
  std::vector<FileKey> unnamed_files_;   // To be removed.
  std::vector<FileKey> doubtful_files_;  // A failed commit may have named them.
  Deadline next_tidying_ = kNever;
  Deadline next_try_ = {};
  bool is_shrinking_ = false;

  std::shared_ptr<Reader> reader_;

  mutable Mutex mutex_;
  std::condition_variable_any progressed_;
  std::deque<Write> queue_ ABSL_GUARDED_BY(mutex_);
  Deadline commit_by_ ABSL_GUARDED_BY(mutex_) = kNever;
  std::vector<TaskWrite> unsaved_ ABSL_GUARDED_BY(mutex_);  // Their outputs could not be saved.
  std::vector<std::function<void()>> to_resume_ ABSL_GUARDED_BY(mutex_);
  absl::Status error_ ABSL_GUARDED_BY(mutex_);
  std::int64_t barriers_added_ ABSL_GUARDED_BY(mutex_) = 0;
  std::int64_t barriers_passed_ ABSL_GUARDED_BY(mutex_) = 0;

  std::unique_ptr<ThreadPoolExecutor> file_savers_;
};

}  // namespace threadmill::service::journal
