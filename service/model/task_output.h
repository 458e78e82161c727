// What a task puts out as it runs: its output, log and progress, and how its attempts went.

#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "service/base/mutex.h"
#include "service/base/spool.h"
#include "service/base/units.h"
#include "service/model/outcome.h"

namespace threadmill::service {

inline constexpr std::size_t kLongestProgressMessage = 256;

struct Progress {
  bool operator==(const Progress&) const = default;

  double fraction = 0;
  std::string message = {};  // Valid UTF-8.
};

// The children of a fork, without its `then`.
struct Children {
  bool operator==(const Children&) const = default;
  // Both backends store this form, so it never changes. It is empty for a task that has not forked.
  static std::string Encode(const std::optional<Children>& children);
  static std::optional<Children> Decode(const std::string& text);
  // Their parent's.
  Progress progress() const;

  int total = 0;
  int succeeded = 0;
  int failed = 0;
};

// How much a task has put out.
struct OutputExtent {
  int attempt = 0;  // Rises whenever the output starts again.
  std::int64_t size = 0;
  bool is_on_disk = false;
  std::int64_t log_end = 0;  // All the bytes that were ever logged.
  std::optional<Progress> progress = {};
  AttemptHistory history = {};
  std::optional<Children> children = {};  // Once it has forked.
};

// The end of a log.
struct LogTail {
  static constexpr std::int64_t kLimit = 64 * kKiB;

  // The part that comes after the whole log's first `offset` bytes.
  static LogTail After(std::int64_t offset, std::string_view bytes, std::int64_t end);

  std::string bytes = {};
  std::int64_t end = 0;
};

// In a log, it parts a failed program's standard error from the end of its standard output.
inline constexpr const char* kOutputHeading = "[standard output]\n";

// Called on any thread after each change, for as long as its owner keeps it. It must not block.
using ChangeListener = std::shared_ptr<const std::function<void()>>;

// Gets a copy of what a task logs, on any thread.
class LogSink {
 public:
  virtual ~LogSink() = default;
  virtual void Add(std::string_view bytes) = 0;
};

// Readers keep their own places, so none slows the writer. Thread-safe, but only one thread at a
// time may change the output itself.
class TaskOutput {
 public:
  // Both drop the output. `Restart` is for a new attempt, and drops the progress too.
  void Restart() ABSL_LOCKS_EXCLUDED(mutex_);
  void Discard() ABSL_LOCKS_EXCLUDED(mutex_);

  // With a `spool`, an output of over 1 MiB moves there, and then this blocks.
  absl::Status Append(std::string_view bytes, Spool* spool) ABSL_LOCKS_EXCLUDED(mutex_);
  // The same, without a copy if these are its first bytes.
  absl::Status AppendLast(std::string bytes, Spool* spool) ABSL_LOCKS_EXCLUDED(mutex_);
  // For an output that is in memory.
  std::string Take() ABSL_LOCKS_EXCLUDED(mutex_);

  void AppendLog(std::string_view bytes) ABSL_LOCKS_EXCLUDED(mutex_);
  // Leaves only a line that says so, if it has a log.
  void DropLog() ABSL_LOCKS_EXCLUDED(mutex_);
  // For as long as the caller keeps `sink`.
  void CopyLogTo(const std::shared_ptr<LogSink>& sink) ABSL_LOCKS_EXCLUDED(mutex_);
  // Goes on from the earlier attempts.
  void Restore(const LogTail& log, AttemptHistory history) ABSL_LOCKS_EXCLUDED(mutex_);
  // Takes up the output of an earlier process, which is in `file` if that is not null.
  void RestoreOutput(const OutputExtent& extent, std::string bytes, std::shared_ptr<SpoolFile> file)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // Returns the next attempt's number, which is at least `least`. It parts that attempt's log from
  // theirs, unless another server process has begun the attempt.
  int NumberAttempt(int least, bool has_begun = false) ABSL_LOCKS_EXCLUDED(mutex_);
  void AddToHistory(AttemptRecord record) ABSL_LOCKS_EXCLUDED(mutex_);
  void SetProgress(Progress progress) ABSL_LOCKS_EXCLUDED(mutex_);
  // It sets the progress too.
  void SetChildren(Children children) ABSL_LOCKS_EXCLUDED(mutex_);
  // An encoded `ForkPlan`: that of its fork, or once it has failed that of its rerun. Null is none.
  void SetPlan(std::shared_ptr<const std::string> plan) ABSL_LOCKS_EXCLUDED(mutex_);
  std::shared_ptr<const std::string> plan() const ABSL_LOCKS_EXCLUDED(mutex_);

  OutputExtent extent() const ABSL_LOCKS_EXCLUDED(mutex_);
  std::int64_t size() const ABSL_LOCKS_EXCLUDED(mutex_);
  // Empty if that attempt's output is gone. It blocks if the output is on disk.
  absl::StatusOr<std::string> Read(int attempt, std::int64_t offset, std::int64_t most) const
      ABSL_LOCKS_EXCLUDED(mutex_);
  LogTail ReadLog(std::int64_t offset = 0) const ABSL_LOCKS_EXCLUDED(mutex_);
  // The bytes that it holds in memory.
  std::int64_t footprint() const ABSL_LOCKS_EXCLUDED(mutex_);

  void Follow(const ChangeListener& listener) ABSL_LOCKS_EXCLUDED(mutex_);
  // Tells the listeners of a change elsewhere in the task.
  void Notify() ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // What most tasks never have. A million may be queued.
  struct Extras {
    std::shared_ptr<SpoolFile> file;
    std::int64_t dropped_log = 0;
    std::optional<Progress> progress;
    AttemptHistory history;
    std::optional<Children> children;
    std::shared_ptr<const std::string> plan;
    std::vector<ChangeListener::weak_type> listeners;
    std::weak_ptr<LogSink> log_sink;
  };

  Extras& extras() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  SpoolFile* file() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return extras_ ? extras_->file.get() : nullptr;
  }
  std::int64_t log_end() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return std::ssize(log_) + (extras_ ? extras_->dropped_log : 0);
  }
  void DropOutput() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void TrimLog() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CallListeners() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  std::string output_ ABSL_GUARDED_BY(mutex_);
  std::string log_ ABSL_GUARDED_BY(mutex_);  // Up to twice its limit.
  std::unique_ptr<Extras> extras_ ABSL_GUARDED_BY(mutex_);
  int attempt_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace threadmill::service
