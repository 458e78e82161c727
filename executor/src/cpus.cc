#include "threadmill/cpus.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_split.h"

namespace threadmill {
namespace {

namespace fs = std::filesystem;

std::int64_t AffinityCpus() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return std::thread::hardware_concurrency();  // More CPUs than the mask can hold.
}

// Version 2 has both numbers in one file, version 1 a file each. "max" and -1 mean no quota.
std::int64_t QuotaCpus(const fs::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return std::numeric_limits<std::int64_t>::max();
  return (quota + period - 1) / period;
}

}  // namespace

int AvailableCpus(const fs::path& root) {
  std::int64_t cpus = AffinityCpus();
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    // "id:controllers:path", where version 2 names no controllers.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    fs::path group = root / "sys/fs/cgroup" / fields[1];
    cpus = std::min(cpus, QuotaCpus(group));
    for (const fs::path& part : fs::path(fields[2]).relative_path()) {
      group /= part;
      cpus = std::min(cpus, QuotaCpus(group));
    }
  }
  return static_cast<int>(std::max<std::int64_t>(cpus, 1));
}

}  // namespace threadmill
