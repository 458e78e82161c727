// A task that has ended, and that only the journal holds.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "service/backends/local/journal/reader.h"
#include "service/backends/local/numbered_task.h"

namespace threadmill::service {

// Until it is loaded, only its id, number and state are known. Watching it loads it, on another
// thread. Thread-safe.
class StoredResult final : public NumberedTask, public std::enable_shared_from_this<StoredResult> {
 public:
  StoredResult(std::uint64_t number, std::string id, TaskState state,
               std::shared_ptr<journal::Reader> reader);

  // In place of watching it. It blocks. An error is also its refusal.
  absl::Status Load(bool with_output);

  std::optional<WatchId> Watch(Until until, std::function<void()> wake) override
      ABSL_LOCKS_EXCLUDED(mutex_);
  void Unwatch(WatchId /*id*/, Leaver /*leaver*/) override {}
  void SetHeld(bool /*held*/) override {}
  absl::Status refusal() const override { return refusal_; }
  std::string id() const override { return id_; }
  Snapshot snapshot() const override { return status_.snapshot; }
  LogTail ReadLog(std::int64_t offset) const override {
    return LogTail::After(offset, status_.log, status_.snapshot.output.log_end);
  }
  absl::StatusOr<std::string> ReadOutput(int attempt, std::int64_t offset,
                                         std::int64_t most) const override;
  void Follow(const ChangeListener& /*listener*/) override {}
  std::int64_t size() const override { return std::ssize(output_) + std::ssize(status_.log); }

  absl::StatusOr<std::optional<Request>> CopyRequest() const override;
  bool has_request() const override { return state() != TaskState::kSucceeded; }

 private:
  absl::Status Read(bool with_output);

  const std::string id_;
  const std::shared_ptr<journal::Reader> reader_;
  // `Load` sets these before anyone may read them.
  absl::Status refusal_;
  std::string pool_;
  journal::TaskStatus status_;
  std::string output_;
  std::shared_ptr<SpoolFile> output_file_;

  Mutex mutex_;
  bool is_loaded_ ABSL_GUARDED_BY(mutex_) = false;
  std::vector<std::function<void()>> watchers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
