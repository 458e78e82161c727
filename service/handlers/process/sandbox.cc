#include "service/handlers/process/sandbox.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "service/base/status.h"
#include "service/base/text.h"
#include "service/handlers/process/socket_filter.h"

namespace threadmill::service {
namespace {

// It leaves room for the note within the 1 KiB of a failure's message.
constexpr std::size_t kLongestMessageBeforeNote = 896;

// Root's capabilities lead around Landlock, as by loading a kernel module. The one that is kept
// only overrides files' permission bits, within what the sandbox allows.
bool DropCapabilities() {
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets = {};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return false;
  const std::uint32_t kept = sets[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE);
  sets = {{{.effective = kept, .permitted = kept, .inheritable = 0}, {}}};
  return syscall(SYS_capset, &header, sets.data()) == 0;
}

}  // namespace

absl::Status CheckSandboxSupport(const Config& config) {
  for (const auto& [kind, section] :
       {std::pair{"app", &config.apps}, {"handler", &config.handlers}}) {
    for (const auto& [name, handler] : *section) {
      const ProgramConfig* const program = handler.program();
      if (program == nullptr || !program->sandbox) continue;
      RETURN_IF_ERROR(Named(absl::StrCat(kind, " ", name, ":"),
                            CheckLandlockVersion(*program->sandbox, LandlockVersion())));
    }
  }
  return absl::OkStatus();
}

std::string WithSandboxNote(const ProgramConfig& program, std::string message) {
  if (!program.sandbox) return message;
  return absl::StrCat(Shortened(message, kLongestMessageBeforeNote),
                      " (it was sandboxed; the keys sandbox.read, sandbox.write and "
                      "sandbox.network widen what it may do)");
}

absl::StatusOr<Sandbox> Sandbox::Create(const ProgramConfig& program, std::string scratch_folder) {
  Sandbox sandbox;
  ASSIGN_OR_RETURN(sandbox.ruleset_, Ruleset::Create(*program.sandbox));
  sandbox.allows_network_ = program.sandbox->network;
  // Before Linux 7.1, Landlock lets a program connect to the Unix socket at any path.
  sandbox.allows_unix_sockets_ = !program.sandbox->write.empty();
  ASSIGN_OR_RETURN(std::vector<OpenGrant> grants, OpenGrants(program));
  for (auto& [grant, fd, id, is_folder] : grants) {
    if (!sandbox.ruleset_.Allow(fd.get(), grant.right, is_folder))
      return SystemError("cannot add " + Printable(grant.path) + " to the sandbox");
    if (grant.cause != Grant::Cause::kSystem) sandbox.own_files_.emplace_back(grant.path, id);
    if (grant.path.starts_with("/proc/")) sandbox.proc_files_.push_back(std::move(fd));
  }
  ASSIGN_OR_RETURN(const Fd scratch, Fd::Open(scratch_folder, O_PATH | O_DIRECTORY));
  if (!sandbox.ruleset_.Allow(scratch.get(), Grant::Right::kWrite, /*is_folder=*/true))
    return SystemError("cannot add the scratch folder to the sandbox");
  sandbox.scratch_folder_ = std::move(scratch_folder);
  return sandbox;
}

absl::Status Sandbox::AllowReading(const Fd& file) {
  has_added_file_ = true;
  if (ruleset_.Allow(file.get(), Grant::Right::kRead, /*is_folder=*/false)) return absl::OkStatus();
  return SystemError("cannot add the payload to the sandbox");
}

bool Sandbox::IsUnchanged() const {
  return !has_added_file_ && !allows_proc_self_ &&
         std::ranges::all_of(
             own_files_, [](const auto& file) { return FileId::Of(file.first) == file.second; });
}

bool Sandbox::Enter() const {
  if (allows_proc_self_) {
    const int self = open("/proc/self", O_PATH | O_CLOEXEC);
    if (self < 0 || !ruleset_.Allow(self, Grant::Right::kRead, /*is_folder=*/true)) return false;
  }
  return DropCapabilities() && ruleset_.Enforce() &&
         (allows_network_ || ForbidSockets(allows_unix_sockets_));
}

void Sandbox::OnEntered(pid_t child) {
  if (allows_proc_self_)
    proc_files_.push_back(Fd::Open(absl::StrCat("/proc/", child), O_PATH).value_or(Fd()));
}

}  // namespace threadmill::service
