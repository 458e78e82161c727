#include "service/config/sources.h"

#include <filesystem>
#include <system_error>

#include "service/base/fd.h"
#include "service/base/units.h"

namespace threadmill::service {

absl::StatusOr<std::string> Sources::Read(const std::string& path) {
  absl::StatusOr<std::string> content = ReadFile(path, 4 * kMiB);
  contents_[path] = content.ok() ? std::optional(*content) : std::nullopt;
  return content;
}

Sources Sources::Reread() const {
  Sources now;
  for (const auto& source : contents_) {
    std::error_code ignored;
    if (std::filesystem::is_other(source.first, ignored)) {
      now.contents_.insert(source);  // A pipe can be read only once.
    } else {
      now.Read(source.first).IgnoreError();
    }
  }
  return now;
}

}  // namespace threadmill::service
