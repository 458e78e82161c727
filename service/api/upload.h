// A payload or a request that arrives in pieces.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "service/api/api.h"
#include "service/api/disk_job.h"

namespace threadmill::service {

// A small upload stays in memory, and a larger one goes to the spool as it arrives. So a client
// that stalls holds little memory, however much it has sent. For its loop's thread alone.
class Upload {
 public:
  // An upload goes to the spool once it is larger than this.
  static constexpr std::int64_t kLargestInMemory = 64 * kKiB;
  // Once the server's uploads hold this much memory together, each goes to the spool early, and
  // receives no more until its last piece is written.
  static constexpr std::int64_t kSharedMemory = 32 * kMiB;

  // Whether the spool has fallen so far behind that the next pieces should be small.
  static bool IsSpoolBehind(const Api& api) {
    return api.uploads.used().bytes > kSharedMemory + (8 * kMiB);
  }

  // All that has arrived. It is in `file`, or else in `bytes`.
  struct Contents {
    // It blocks if there is a file.
    absl::StatusOr<std::string> Read() &&;

    std::string bytes;
    std::shared_ptr<SpoolFile> file;
  };

  // `make_waker` gives a function with which another thread has `Flush` called again.
  Upload(Api& api, std::function<std::function<void()>()> make_waker)
      : api_(api), make_waker_(std::move(make_waker)) {}

  // In place of the whole spool, for a named client's share. Call it before the rest.
  void UseSpool(Spool& spool) { spool_ = &spool; }
  // Says that the upload will have at least `size` bytes. It is refused if even an empty spool
  // could not hold them.
  absl::Status Expect(std::int64_t size);
  void Add(std::string piece);
  // Starts the next write to the spool, if one is due. An error is the request's refusal.
  absl::Status Flush();

  // Ask these after `Flush`.
  bool has_room() const;
  bool is_writing() const { return writing_.is_busy(); }
  // Not while it `is_writing`.
  Contents Take();

  std::int64_t size() const { return size_; }

 private:
  bool IsMemoryShort() const { return api_.uploads.used().bytes > kSharedMemory; }

  Api& api_;
  Spool* spool_ = &api_.spool;
  const std::function<std::function<void()>()> make_waker_;
  std::int64_t expected_size_ = 0;
  std::int64_t size_ = 0;
  std::string unwritten_;
  std::shared_ptr<SpoolFile> file_;  // Null until the first write is done.
  DiskJob<absl::StatusOr<std::shared_ptr<SpoolFile>>> writing_;
  Budget::Charge memory_ = api_.uploads.Hold(0);
};

}  // namespace threadmill::service
