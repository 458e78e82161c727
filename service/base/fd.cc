#include "service/base/fd.h"

#include <fcntl.h>

#include <array>

#include "service/base/status.h"

namespace threadmill::service {

absl::StatusOr<Fd> Fd::From(long result, const std::string& what) {
  if (result < 0) return SystemError(what);
  Fd fd;
  fd.fd_ = static_cast<int>(result);
  return fd;
}

absl::StatusOr<Fd> Fd::Open(const std::string& path, int flags) {
  return From(open(path.c_str(), flags | O_CLOEXEC, 0666), path);
}

absl::StatusOr<std::string> ReadAll(int fd, const std::string& what, std::int64_t limit) {
  std::string bytes;
  std::array<char, 65536> buffer;
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(fd, buffer.data(), buffer.size()))) {
    if (count < 0) return SystemError(what);
    if (std::ssize(bytes) + count > limit) {
      return absl::OutOfRangeError(absl::StrCat(what, " is larger than ", limit, " bytes"));
    }
    bytes.append(buffer.data(), count);
  }
  return bytes;
}

absl::StatusOr<std::string> ReadFile(const std::string& path, std::int64_t limit) {
  ASSIGN_OR_RETURN(const Fd file, Fd::Open(path, O_RDONLY));
  return ReadAll(file.get(), path, limit);
}

absl::Status WriteAll(int fd, const std::string& what, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count < 0) return SystemError(what);
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

}  // namespace threadmill::service
