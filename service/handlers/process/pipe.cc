#include "service/handlers/process/pipe.h"

#include <fcntl.h>

#include <array>
#include <cerrno>

#include "service/base/status.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

absl::StatusOr<Pipe> MakePipe(std::size_t our_end) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError("cannot make a pipe");
  fcntl(ends.at(our_end), F_SETFL, O_NONBLOCK);
  return Pipe{*Fd::From(ends.at(our_end), "pipe"), *Fd::From(ends.at(1 - our_end), "pipe")};
}

}  // namespace

absl::StatusOr<Pipe> Pipe::ToChild() { return MakePipe(1); }
absl::StatusOr<Pipe> Pipe::FromChild() { return MakePipe(0); }

bool WriteSome(int fd, std::string_view& bytes) {
  const ssize_t count = write(fd, bytes.data(), bytes.size());
  if (count < 0) return errno == EAGAIN;
  bytes.remove_prefix(count);
  return true;
}

bool ReadSome(int fd, absl::FunctionRef<void(std::string_view)> sink) {
  std::array<char, 64 * kKiB> buffer;
  for (std::int64_t total = 0; total < kMiB; total += std::ssize(buffer)) {
    const ssize_t count = read(fd, buffer.data(), buffer.size());
    if (count <= 0) return count < 0 && errno == EAGAIN;
    sink({buffer.data(), static_cast<std::size_t>(count)});
    if (count < std::ssize(buffer)) break;
  }
  return true;
}

}  // namespace threadmill::service
