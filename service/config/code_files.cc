#include "service/config/code_files.h"

#include <sys/stat.h>

#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace threadmill::service {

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
