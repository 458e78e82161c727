// How much of the machine this process may use.
#pragma once

#include <filesystem>

namespace threadmill {

// The CPUs in the affinity mask, limited by the tightest cgroup quota (rounded up). At least 1.
// `root` is where `proc` and `sys` are found.
int AvailableCpus(const std::filesystem::path& root = "/");

}  // namespace threadmill
