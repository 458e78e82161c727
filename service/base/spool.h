// Where large payloads and outputs wait, on disk.

#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "service/base/fd.h"
#include "service/base/mutex.h"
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
  };

  static absl::StatusOr<std::unique_ptr<Spool>> Create();
  ~Spool();

  // Call this one before any file is made.
  void SetRetained(Retained retained) { retained_ = std::move(retained); }
  void Configure(std::string folder, std::int64_t limit);

  // It blocks.
  absl::StatusOr<std::shared_ptr<SpoolFile>> CreateFile();

  // For the reads and writes that an event loop must not wait for.
  Executor& threads() { return *threads_; }

  std::string folder() const { return *folder_.Get(); }
  // With the retained results.
  std::int64_t used() const { return used_; }
  std::int64_t limit() const { return limit_; }

 private:
  friend class SpoolFile;

  bool MakeRoom() const;

  AtomicSnapshot<std::string> folder_;
  std::atomic<std::int64_t> limit_ = 0;
  std::atomic<std::int64_t> used_ = 0;
  Retained retained_;
  std::unique_ptr<ThreadPoolExecutor> threads_;
};

}  // namespace threadmill::service
