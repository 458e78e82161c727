// The files that a configuration was read from.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace threadmill::service {

// Compares contents, not times or inodes, so it sees through editors, renames and symlink swaps.
class Sources {
 public:
  // Reads up to 4 MiB and remembers what it found, even if that was nothing. What it
  // remembers, it does not read again.
  absl::StatusOr<std::string> Read(const std::string& path);
  // Only those that cannot be read a second time, such as `--config <(generate)`.
  Sources Pipes() const;
  // The same files as they are now.
  Sources Reread() const;

  bool empty() const { return contents_.empty(); }
  bool operator==(const Sources&) const = default;

 private:
  std::map<std::string, std::optional<std::string>> contents_;
};

}  // namespace threadmill::service
