#include "service/config/code_files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace threadmill::service {

std::string FindExecutable(const std::string& name, const ProgramConfig& program) {
  const auto variable = program.environment.find("PATH");
  const std::string search =
      variable == program.environment.end() ? "/usr/local/bin:/usr/bin:/bin" : variable->second;
  std::error_code ignored;
  for (const absl::string_view folder :
       absl::StrSplit(absl::StrContains(name, '/') ? "" : search, ':')) {
    const std::filesystem::path path = std::filesystem::absolute(
        std::filesystem::path(program.working_dir) / std::string(folder) / name, ignored);
    if (std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0)
      return path;
  }
  return "";
}

std::vector<std::string> ResolveCode(const ProgramConfig& program) {
  std::error_code ignored;
  std::vector<std::string> paths = {std::filesystem::canonical(program.path, ignored),
                                    std::filesystem::canonical(program.working_dir, ignored)};
  for (std::size_t i = 1; i < program.arguments.size(); ++i) {
    const auto path = std::filesystem::path(program.working_dir) / program.arguments[i];
    if (!std::filesystem::is_regular_file(path, ignored)) continue;
    paths.push_back(std::filesystem::canonical(path, ignored));
    break;
  }
  return paths;
}

std::string CodeStamp(const ProgramConfig& program) {
  std::string stamp;
  for (const std::string& path : ResolveCode(program)) {
    struct stat file = {};
    absl::StrAppend(&stamp, path, "\n");
    if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) continue;
    absl::StrAppend(&stamp, file.st_size, " ", file.st_mtim.tv_sec, " ", file.st_mtim.tv_nsec,
                    "\n");
  }
  return stamp;
}

}  // namespace threadmill::service
