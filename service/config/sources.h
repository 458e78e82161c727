// The files that a configuration was read from.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <system_error>

#include "service/base/fd.h"
#include "service/base/status.h"
#include "service/base/units.h"

namespace threadmill::service {

// Compares contents, not times or inodes, so it sees through editors, renames and symlink swaps.
class Sources {
 public:
  // Reads up to 4 MiB and remembers what it found, even if that was nothing. What it
  // remembers, it does not read again.
  absl::StatusOr<std::string> Read(const std::string& path) {
    std::optional<std::string>& remembered = contents_[path];
    if (!remembered) {
      ASSIGN_OR_RETURN(remembered, ReadFile(path, 4 * kMiB));
    }
    return *remembered;
  }

  // Only those that cannot be read a second time, such as `--config <(generate)`.
  Sources Pipes() const {
    Sources pipes;
    for (const auto& source : contents_) {
      std::error_code ignored;
      if (std::filesystem::is_other(source.first, ignored)) pipes.contents_.insert(source);
    }
    return pipes;
  }

  // The same files as they are now.
  Sources Reread() const {
    Sources now = Pipes();
    for (const auto& source : contents_) now.Read(source.first).IgnoreError();
    return now;
  }

  // Notes that the environment variable of that name holds a secret.
  void AddSecretVariable(const std::string& name) { secret_variables_.insert(name); }
  const std::set<std::string>& secret_variables() const { return secret_variables_; }

  // Every file that was read is taken to hold a secret, unless `AddCertificateFile` names it.
  std::set<std::string> SecretFiles() const {
    std::set<std::string> files = unread_secret_files_;
    for (const auto& [path, content] : contents_) {
      const bool has_key = content && content->find("PRIVATE KEY") != std::string::npos;
      if (has_key || !certificate_files_.contains(path)) files.insert(path);
    }
    return files;
  }
  void AddCertificateFile(const std::string& path) { certificate_files_.insert(path); }
  // For a file that a library reads by itself.
  void AddSecretFile(const std::string& path) { unread_secret_files_.insert(path); }

  bool empty() const { return contents_.empty(); }
  bool operator==(const Sources& other) const { return contents_ == other.contents_; }

 private:
  std::map<std::string, std::optional<std::string>> contents_;
  std::set<std::string> secret_variables_;
  std::set<std::string> certificate_files_;
  std::set<std::string> unread_secret_files_;
};

}  // namespace threadmill::service
