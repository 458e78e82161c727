#include "service/backends/local/journal/left_tasks.h"

#include <filesystem>
#include <functional>
#include <map>

#include "service/backends/local/journal/data_folder.h"
#include "service/backends/local/journal/journal_file.h"

namespace threadmill::service::journal {
namespace {

// Each count scans a journal, and delays the server's start.
constexpr std::size_t kMostFoldersRead = 32;

absl::StatusOr<std::int64_t> CountLeftTasks(const DataFolder& folder) {
  if (folder.IsInUse()) return 0;
  ASSIGN_OR_RETURN(JournalFile file,
                   JournalFile::Open(folder.journal_path(), Connection::Mode::kRead));
  return file.CountUnfinished();
}

}  // namespace

std::vector<LeftTasks> FindLeftTasks(const std::string& data_dir) {
  namespace fs = std::filesystem;
  std::multimap<fs::file_time_type, std::string, std::greater<>> by_last_use;
  std::error_code error;
  for (fs::directory_iterator entry(fs::path(data_dir).parent_path(), error), end; entry != end;
       entry.increment(error)) {
    // Closing any descriptor of its own lock file would release this server's lock.
    if (fs::equivalent(entry->path(), data_dir, error)) continue;
    const auto time = fs::last_write_time(DataFolder(entry->path()).lock_path(), error);
    if (!error) by_last_use.emplace(time, entry->path());
    if (by_last_use.size() > kMostFoldersRead) by_last_use.erase(std::prev(by_last_use.end()));
  }
  std::vector<LeftTasks> found;
  for (const auto& [time, path] : by_last_use) {
    const std::int64_t count = CountLeftTasks(DataFolder(path)).value_or(0);
    if (count > 0) found.push_back({path, count});
  }
  return found;
}

}  // namespace threadmill::service::journal
