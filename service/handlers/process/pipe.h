// Talking to a child without ever blocking on it.
#pragma once

#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "service/base/fd.h"

namespace threadmill::service {

// Our end does not block; the child's does, as programs expect.
struct Pipe {
  static absl::StatusOr<Pipe> ToChild();
  static absl::StatusOr<Pipe> FromChild();

  Fd ours;
  Fd theirs;
};

// Writes what fits and removes it from `bytes`. Returns false once the reader is gone.
bool WriteSome(int fd, std::string_view& bytes);

// Passes `sink` what is in the pipe now, stopping after 1 MiB, the most that one can hold, so that
// a writer who never pauses cannot keep it here. Returns false at end of file.
bool ReadSome(int fd, absl::FunctionRef<void(std::string_view)> sink);

}  // namespace threadmill::service
