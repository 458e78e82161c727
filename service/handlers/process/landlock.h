// The kernel's Landlock interface. Debian 12's <linux/landlock.h> has only its first two versions.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "service/base/fd.h"
#include "service/config/sandbox/grants.h"

namespace threadmill::service {

// Says what `sandbox` needs that Landlock's ABI version `abi` lacks. Version 0 is no Landlock.
absl::Status CheckLandlockVersion(const SandboxConfig& sandbox, int abi);
// The running kernel's ABI version.
int LandlockVersion();

// Forbids all use of files but what is allowed, and signals unless its `SandboxConfig` allows them.
class Ruleset {
 public:
  static absl::StatusOr<Ruleset> Create(const SandboxConfig& sandbox);

  // These two only make system calls, so a child may use them before `execve`. They return false
  // with `errno` set.
  bool Allow(int fd, Grant::Right right, bool is_folder) const;
  // Confines the calling thread and its future children, for good.
  bool Enforce() const;

 private:
  Fd fd_;
  std::uint64_t handled_rights_ = 0;
};

}  // namespace threadmill::service
