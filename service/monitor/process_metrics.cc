// The `process_*` metrics that Prometheus's own client libraries give.
#include <sys/resource.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_split.h"
#include "service/base/fd.h"
#include "service/base/units.h"
#include "service/monitor/metrics_page.h"

namespace threadmill::service {
namespace {

// Fields of /proc/self/stat, numbered as in proc(5).
constexpr std::size_t kFirstAfterName = 3;
constexpr std::size_t kThreads = 20;
constexpr std::size_t kStartTicks = 22;
constexpr std::size_t kVirtualBytes = 23;
constexpr std::size_t kResidentPages = 24;

// What follows the last `mark` in a file, as words.
std::vector<std::string> WordsAfter(const char* path, const std::string& mark) {
  const std::string text = ReadFile(path, kMiB).value_or("");
  const std::size_t found = text.rfind(mark);
  if (found == std::string::npos) return {};
  return absl::StrSplit(text.substr(found + mark.size()), absl::ByAnyChar(" \n"));
}

double Number(const std::string& word) { return std::strtod(word.c_str(), nullptr); }

void AddStat(MetricsPage& page) {
  const std::vector<std::string> stat = WordsAfter("/proc/self/stat", ") ");
  if (stat.size() + kFirstAfterName <= kResidentPages) return;
  const auto field = [&stat](std::size_t number) { return Number(stat[number - kFirstAfterName]); };
  page.Gauge("process_threads", "Threads in the process.", field(kThreads));
  page.Gauge("process_virtual_memory_bytes", "Size of the address space.", field(kVirtualBytes));
  page.Gauge("process_resident_memory_bytes", "Memory that is resident.",
             field(kResidentPages) * static_cast<double>(sysconf(_SC_PAGESIZE)));
  const std::vector<std::string> boot = WordsAfter("/proc/stat", "\nbtime ");
  if (boot.empty()) return;
  page.Gauge(
      "process_start_time_seconds", "When the process started, in Unix time.",
      Number(boot.front()) + (field(kStartTicks) / static_cast<double>(sysconf(_SC_CLK_TCK))));
}

void AddOpenDescriptors(MetricsPage& page) {
  std::error_code error;
  int count = -1;  // The listing holds one itself.
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error)) {
    ++count;
  }
  if (!error) page.Gauge("process_open_fds", "Open file descriptors.", count);
}

rlim_t SoftLimit(int resource) {
  rlimit limit = {};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

}  // namespace

void AddProcess(MetricsPage& page) {
  page.Counter("process_cpu_seconds_total", "User and system CPU time.",
               static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  page.Gauge("process_max_fds", "Limit on open file descriptors.", SoftLimit(RLIMIT_NOFILE));
  page.Gauge("process_virtual_memory_max_bytes", "Limit on the address space.",
             SoftLimit(RLIMIT_AS));
  AddOpenDescriptors(page);
  AddStat(page);
}

}  // namespace threadmill::service
