// File descriptors, owned and read.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace threadmill::service {

// Closes its descriptor. An empty one holds -1, which `poll` ignores.
class Fd {
 public:
  Fd() = default;
  // Takes what a system call returned; -1 becomes that call's error, about `what`.
  static absl::StatusOr<Fd> From(long result, const std::string& what);
  // Always close-on-exec.
  static absl::StatusOr<Fd> Open(const std::string& path, int flags);

  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

template <auto kFree>
struct FreeWith {
  void operator()(auto* object) const { kFree(object); }
};

// Owns an object of a C library.
template <typename T, auto kFree>
using Owned = std::unique_ptr<T, FreeWith<kFree>>;

// These block. Errors name `what` or `path`; more than `limit` bytes is OUT_OF_RANGE.
absl::StatusOr<std::string> ReadAll(int fd, const std::string& what, std::int64_t limit);
absl::StatusOr<std::string> ReadFile(const std::string& path, std::int64_t limit);
absl::Status WriteAll(int fd, const std::string& what, std::string_view bytes);

}  // namespace threadmill::service
