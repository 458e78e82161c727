// Where large payloads and outputs wait, on disk.

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "service/base/fd.h"
#include "service/base/mutex.h"
#include "service/base/shares.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::service {

class Spool;

// A file without a name, so that a crash leaves nothing; or a finished file in `data_dir`. One
// thread appends, and any may read.
class SpoolFile {
 public:
  SpoolFile(Spool& spool, Fd fd) : spool_(&spool), fd_(std::move(fd)) {}
  // A finished file that is opened for each read, so that it holds no descriptor while its task is
  // queued. It counts against the limit of `spool`.
  SpoolFile(Spool& spool, std::string path, std::int64_t size);
  // A finished file that stays readable if it is deleted.
  SpoolFile(Fd fd, std::int64_t size) : fd_(std::move(fd)), size_(size) {}
  ~SpoolFile();

  // These block.
  absl::Status Append(std::string_view bytes);
  // Fewer bytes only at the end.
  absl::StatusOr<std::string> Read(std::int64_t offset, std::int64_t most) const;
  // Read-only, and with a position of its own.
  absl::StatusOr<Fd> Reopen() const;

  std::int64_t size() const { return size_; }
  // Empty if it is held open.
  const std::string& path() const { return path_; }

 private:
  Spool* const spool_ = nullptr;
  const std::string path_;
  Fd fd_;
  std::atomic<std::int64_t> size_ = 0;
};

// The files that calls and tasks are using may hold `limit` bytes together. Retained results do not
// count against that, so a file never evicts one before it is known to fit. Their owner keeps them
// within a `limit` of their own. Thread-safe. It outlives its files.
class Spool {
 public:
  // The files that are kept only in case a client asks for them.
  struct Retained {
    std::function<std::int64_t()> size = [] { return 0; };
    // For when the disk itself is full. Returns false if there is no file to evict.
    std::function<bool()> evict_oldest = [] { return false; };
    // The part of `size` that is one named client's.
    std::function<std::int64_t(const std::string&)> size_of = [](const std::string&) { return 0; };
  };

  static absl::StatusOr<std::unique_ptr<Spool>> Create();
  ~Spool();

  // Call this one before any file is made.
  void SetRetained(Retained retained) { retained_ = std::move(retained); }
  void Configure(std::string folder, std::int64_t limit, Shares shares = {});

  // A named client's share, which lasts as long as this does; or this, for the empty name. Its
  // files count against both limits, and passing the share is OUT_OF_RANGE.
  Spool& Of(const std::string& client) ABSL_LOCKS_EXCLUDED(mutex_);

  // It blocks.
  absl::StatusOr<std::shared_ptr<SpoolFile>> CreateFile();

  // For the reads and writes that an event loop must not wait for.
  Executor& threads() { return *whole_->threads_; }

  std::string folder() const { return *whole_->folder_.Get(); }
  // With the retained results.
  std::int64_t used() const { return used_; }
  std::int64_t limit() const;
  // The limit, for a message.
  std::string DescribeLimit() const;

 private:
  friend class SpoolFile;

  bool MakeRoom() const;
  // `count` may be negative.
  void Count(std::int64_t count);
  absl::Status CheckLimits() const;

  // A share has only these three of its own.
  Spool* whole_ = this;
  std::string client_;
  std::atomic<std::int64_t> used_ = 0;

  AtomicSnapshot<std::string> folder_;
  std::atomic<std::int64_t> limit_ = 0;
  AtomicSnapshot<Shares> shares_;
  Retained retained_;
  Mutex mutex_;
  std::map<std::string, std::unique_ptr<Spool>> by_client_ ABSL_GUARDED_BY(mutex_);
  std::unique_ptr<ThreadPoolExecutor> threads_;
};

}  // namespace threadmill::service
