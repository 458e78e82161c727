#include "service/handlers/process/process_tree.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "service/base/fd.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

// The entries of a folder, whose names are numbers.
std::vector<int> NumbersIn(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    int number = 0;
    if (absl::SimpleAtoi(entry->path().filename().string(), &number)) numbers.push_back(number);
  }
  return numbers;
}

void AddChildren(pid_t pid, pid_t thread, std::vector<pid_t>& pids) {
  const std::string list =
      ReadFile(absl::StrCat("/proc/", pid, "/task/", thread, "/children"), 64 * kMiB).value_or("");
  for (const absl::string_view word : absl::StrSplit(list, ' ')) {
    if (pid_t child = 0; absl::SimpleAtoi(word, &child)) pids.push_back(child);
  }
}

}  // namespace

// The kernel gives orphans to the main thread.
std::vector<pid_t> AdoptedChildren() {
  std::vector<pid_t> pids;
  AddChildren(getpid(), getpid(), pids);
  return pids;
}

// Such a process descends from a child of this thread, or else from an adopted child. It can pass
// only from the first kind to the second, so the two are looked at in that order.
bool MayHaveStrayProcesses() {
  static const int kAdoptedList =
      open(absl::StrCat("/proc/self/task/", getpid(), "/children").c_str(), O_RDONLY | O_CLOEXEC);
  siginfo_t info = {};
  const bool has_child =
      waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL | __WNOTHREAD) == 0 ||
      errno != ECHILD;
  char first = 0;
  return has_child || pread(kAdoptedList, &first, 1, 0) != 0;
}

std::vector<pid_t> WithDescendants(std::vector<pid_t> roots) {
  for (std::size_t i = 0; i < roots.size(); ++i) {
    for (const pid_t thread : NumbersIn(absl::StrCat("/proc/", roots[i], "/task"))) {
      AddChildren(roots[i], thread, roots);
    }
  }
  return roots;
}

char StateLetter(pid_t pid) {
  const std::string line = ReadFile(absl::StrCat("/proc/", pid, "/stat"), kMiB).value_or("");
  const std::size_t after_name = line.rfind(") ");
  return after_name == std::string::npos ? '\0' : line[after_name + 2];
}

MemoryUse MemoryUse::Of(pid_t root) {
  constexpr std::size_t kResident = 1;
  constexpr std::size_t kData = 5;
  MemoryUse use;
  for (const pid_t pid : WithDescendants({root})) {
    const std::vector<std::string> columns =
        absl::StrSplit(ReadFile(absl::StrCat("/proc/", pid, "/statm"), kKiB).value_or(""), ' ');
    const auto bytes = [&columns](std::size_t column) {
      std::int64_t pages = 0;
      return column < columns.size() && absl::SimpleAtoi(columns[column], &pages)
                 ? pages * getpagesize()
                 : 0;
    };
    use.resident += bytes(kResident);
    use.largest_data = std::max(use.largest_data, bytes(kData));
  }
  return use;
}

std::vector<int> DescriptorsOf(pid_t pid, int own_fd) {
  struct stat own = {};
  fstat(own_fd, &own);
  std::vector<int> fds = NumbersIn(absl::StrCat("/proc/", pid, "/fd"));
  std::erase_if(fds, [&](int fd) {
    struct stat file = {};
    stat(absl::StrCat("/proc/", pid, "/fd/", fd).c_str(), &file);
    return file.st_dev != own.st_dev || file.st_ino != own.st_ino;
  });
  return fds;
}

}  // namespace threadmill::service
