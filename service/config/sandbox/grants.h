// The files and folders that a sandboxed program may use.
#pragma once

#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/base/fd.h"
#include "service/config/config.h"

namespace threadmill::service {

// A right to a file, or to all that is below a folder.
struct Grant {
  enum class Right : std::uint8_t { kList, kRead, kWrite };  // Each includes those before it.
  enum class Cause : std::uint8_t { kSystem, kProgram, kSetting };

  std::string path;
  Right right = Right::kRead;
  Cause cause = Cause::kProgram;
};

// What Landlock knows a file by, whichever link or mount leads to it.
struct FileId {
  // Follows symbolic links. There is none if the file is missing.
  static std::optional<FileId> Of(const std::string& path);
  auto operator<=>(const FileId&) const = default;

  dev_t device;
  ino_t inode;
};

struct OpenGrant {
  Grant grant;
  Fd fd;
  FileId id;
  bool is_folder;
};

// Opens all that `program` may use, apart from its scratch folder. A path that is missing is left
// out. It fails if a grant includes one of the sandbox's `private_paths`. `program` has a sandbox.
absl::StatusOr<std::vector<OpenGrant>> OpenGrants(const ProgramConfig& program);

}  // namespace threadmill::service
