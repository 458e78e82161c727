// Finding the tasks that stopped servers have left in their default folders.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace threadmill::service::journal {

struct LeftTasks {
  std::string data_dir;
  std::int64_t count;
};

// The folders beside `data_dir` that have unfinished tasks and no running server. It reads the 32
// that were used last, and passes over a journal that it cannot read.
std::vector<LeftTasks> FindLeftTasks(const std::string& data_dir);

}  // namespace threadmill::service::journal
