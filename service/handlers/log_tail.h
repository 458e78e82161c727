// The end of a handler's diagnostics.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

#include "service/base/mutex.h"

namespace threadmill::service {

// In a log, it parts a failed program's standard error from the end of its standard output.
inline constexpr const char* kOutputHeading = "[standard output]\n";

// Keeps the last 64 KiB. It can be read while it is being written.
class LogTail {
 public:
  static constexpr std::size_t kLimit = std::size_t{64} << 10;

  void Append(std::string_view bytes) {
    const Lock lock(mutex_);
    bytes_ += Tail(bytes);
    if (bytes_.size() > 2 * kLimit) bytes_.erase(0, bytes_.size() - kLimit);
  }

  std::string Read() const {
    const Lock lock(mutex_);
    return std::string(Tail(bytes_));
  }

  // The bytes held, which may be up to twice the limit.
  std::size_t footprint() const {
    const Lock lock(mutex_);
    return bytes_.size();
  }

 private:
  static std::string_view Tail(std::string_view bytes) {
    return bytes.substr(bytes.size() - std::min(bytes.size(), kLimit));
  }

  mutable Mutex mutex_;
  std::string bytes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
