#include "service/config/source_watcher.h"

#include <filesystem>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "service/base/log.h"
#include "service/config/code_files.h"

namespace threadmill::service {
namespace {

namespace fs = std::filesystem;

bool IsLibraryFolder(const fs::path& folder) {
  static const std::set<fs::path> kNames = {"node_modules", "__pycache__", "site-packages"};
  std::error_code ignored;
  return kNames.contains(folder.filename()) || fs::exists(folder / "pyvenv.cfg", ignored);
}

bool IsSource(const fs::path& file) {
  static const std::set<fs::path> kExtensions = {".py", ".js",  ".mjs", ".cjs",
                                                 ".ts", ".mts", ".cts"};
  return kExtensions.contains(file.extension());
}

}  // namespace

SourceWatcher::SourceWatcher(const Config& config) {
  for (const auto& [name, app] : config.apps)
    programs_.push_back(std::get<WorkerConfig>(app.kind).program);
  reported_ = last_seen_ = Stamp();
}

bool SourceWatcher::Poll() {
  const std::size_t previous = std::exchange(last_seen_, Stamp());
  return last_seen_ == previous && std::exchange(reported_, last_seen_) != last_seen_;
}

// A sum, so that the order of a folder's entries does not count.
std::size_t SourceWatcher::Stamp() {
  const std::hash<std::string> hash;
  std::size_t stamp = 0;
  for (const ProgramConfig& program : programs_) {
    stamp += hash(CodeStamp(program));
    std::error_code error;
    const std::string root = program.working_dir.empty() ? "." : program.working_dir;
    fs::recursive_directory_iterator entry(root, fs::directory_options::skip_permission_denied,
                                           error);
    for (int seen = 0; entry != end(entry) && seen < kMostEntries; entry.increment(error), ++seen) {
      const fs::path& path = entry->path();
      if (path.filename().native().starts_with('.') ||
          (entry->is_directory(error) && IsLibraryFolder(path))) {
        entry.disable_recursion_pending();
      } else if (IsSource(path)) {
        stamp += hash(absl::StrCat(path.native(), " ", entry->file_size(error), " ",
                                   entry->last_write_time(error).time_since_epoch().count()));
      }
    }
    if (entry != end(entry) && !std::exchange(has_warned_, true))
      Log(Level::kWarning, "--reload watches only some files",
          {{"folder", root}, {"most", kMostEntries}});
  }
  return stamp;
}

}  // namespace threadmill::service
