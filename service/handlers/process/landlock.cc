#include "service/handlers/process/landlock.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "service/base/status.h"

namespace threadmill::service {
namespace {

// The first ABI version that has each feature.
constexpr int kAbiOfTruncate = 3;
constexpr int kAbiOfDeviceIoctl = 5;
constexpr int kAbiOfScopes = 6;
constexpr int kAbiOfUnixSockets = 9;

// LANDLOCK_ACCESS_FS_*. Those that are not named make, remove and move files.
constexpr std::uint64_t kFsExecute = 1 << 0;
constexpr std::uint64_t kFsWriteFile = 1 << 1;
constexpr std::uint64_t kFsReadFile = 1 << 2;
constexpr std::uint64_t kFsReadDir = 1 << 3;
constexpr std::uint64_t kFsMakeDevices = 1 << 6 | 1 << 11;
constexpr std::uint64_t kFsTruncate = 1 << 14;
constexpr std::uint64_t kFsIoctlDev = 1 << 15;
constexpr std::uint64_t kFsResolveUnix = 1 << 16;
constexpr std::uint64_t kFsUpToTruncate = 2 * kFsTruncate - 1;
// The kernel refuses any other right in a rule for a file.
constexpr std::uint64_t kFsOfFiles =
    kFsExecute | kFsWriteFile | kFsReadFile | kFsTruncate | kFsIoctlDev | kFsResolveUnix;

constexpr std::uint64_t kScopeAbstractUnixSocket = 1 << 0;
constexpr std::uint64_t kScopeSignal = 1 << 1;

constexpr int kCreateRulesetVersion = 1;
constexpr int kRulePathBeneath = 1;

// An older kernel accepts the later fields while they are 0.
struct RulesetAttributes {
  std::uint64_t handled_access_fs = 0;
  std::uint64_t handled_access_net = 0;
  std::uint64_t scoped = 0;
};

struct [[gnu::packed]] PathBeneathAttributes {
  std::uint64_t allowed_access;
  std::int32_t parent_fd;
};

std::uint64_t AccessOf(Grant::Right right) {
  if (right == Grant::Right::kList) return kFsReadDir;
  return right == Grant::Right::kRead ? kFsExecute | kFsReadFile | kFsReadDir : ~kFsMakeDevices;
}

}  // namespace

absl::Status CheckLandlockVersion(const SandboxConfig& sandbox, int abi) {
  if (abi == 0) {
    return Invalid(
        "the sandbox needs Landlock, which this kernel lacks or has turned off, or which ",
        "a container's runtime forbids; enable it, or set sandbox: false");
  }
  const auto lacks = [abi](const char* purpose, const char* release, const char* settings) {
    return Invalid("the sandbox needs Linux ", release, " to ", purpose,
                   ", and this kernel has only version ", abi,
                   " of Landlock; upgrade the kernel, or set ", settings);
  };
  if (abi < kAbiOfTruncate) return lacks("protect files", "6.2", "sandbox: false");
  if (abi < kAbiOfScopes && !sandbox.signals)
    return lacks("forbid signals", "6.12", "sandbox: {signals: true}");
  return absl::OkStatus();
}

int LandlockVersion() {
  static const int kAbi = static_cast<int>(
      std::max(0L, syscall(SYS_landlock_create_ruleset, nullptr, 0, kCreateRulesetVersion)));
  return kAbi;
}

absl::StatusOr<Ruleset> Ruleset::Create(const SandboxConfig& sandbox) {
  const int abi = LandlockVersion();
  RETURN_IF_ERROR(CheckLandlockVersion(sandbox, abi));
  RulesetAttributes forbidden = {.handled_access_fs = kFsUpToTruncate};
  if (abi >= kAbiOfDeviceIoctl) forbidden.handled_access_fs |= kFsIoctlDev;
  if (abi >= kAbiOfUnixSockets) forbidden.handled_access_fs |= kFsResolveUnix;
  if (abi >= kAbiOfScopes) forbidden.scoped |= kScopeAbstractUnixSocket;
  if (!sandbox.signals) forbidden.scoped |= kScopeSignal;
  Ruleset ruleset;
  ruleset.handled_rights_ = forbidden.handled_access_fs;
  ASSIGN_OR_RETURN(ruleset.fd_,
                   Fd::From(syscall(SYS_landlock_create_ruleset, &forbidden, sizeof(forbidden), 0),
                            "cannot make a sandbox"));
  return ruleset;
}

bool Ruleset::Allow(int fd, Grant::Right right, bool is_folder) const {
  const PathBeneathAttributes rule = {
      AccessOf(right) & handled_rights_ & (is_folder ? handled_rights_ : kFsOfFiles), fd};
  return syscall(SYS_landlock_add_rule, fd_.get(), kRulePathBeneath, &rule, 0) == 0;
}

bool Ruleset::Enforce() const {
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         syscall(SYS_landlock_restrict_self, fd_.get(), 0) == 0;
}

}  // namespace threadmill::service
