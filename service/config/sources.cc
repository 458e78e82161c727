#include "service/config/sources.h"

#include <filesystem>
#include <system_error>

#include "service/base/fd.h"
#include "service/base/status.h"
#include "service/base/units.h"

namespace threadmill::service {

absl::StatusOr<std::string> Sources::Read(const std::string& path) {
  std::optional<std::string>& remembered = contents_[path];
  if (!remembered) {
    ASSIGN_OR_RETURN(remembered, ReadFile(path, 4 * kMiB));
  }
  return *remembered;
}

Sources Sources::Pipes() const {
  Sources pipes;
  for (const auto& source : contents_) {
    std::error_code ignored;
    if (std::filesystem::is_other(source.first, ignored)) pipes.contents_.insert(source);
  }
  return pipes;
}

Sources Sources::Reread() const {
  Sources now = Pipes();
  for (const auto& source : contents_) now.Read(source.first).IgnoreError();
  return now;
}

}  // namespace threadmill::service
