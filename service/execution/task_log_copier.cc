#include "service/execution/task_log_copier.h"

#include "service/base/log.h"

namespace threadmill::service {

TaskLogCopier::~TaskLogCopier() {
  if (!unwritten_.empty()) Write(unwritten_);
}

void TaskLogCopier::Add(std::string_view bytes) {
  const Lock lock(mutex_);
  unwritten_ += bytes;
  std::string_view rest = unwritten_;
  while (true) {
    const std::size_t end = rest.substr(0, kLongestLine + 1).find('\n');
    if (end != std::string_view::npos) {
      Write(rest.substr(0, end));
      rest.remove_prefix(end + 1);
    } else if (rest.size() > kLongestLine) {
      Write(rest.substr(0, kLongestLine));
      rest.remove_prefix(kLongestLine);
    } else {
      break;
    }
  }
  unwritten_ = std::string(rest);
}

void TaskLogCopier::Write(std::string_view line) const {
  if (line.ends_with('\r')) line.remove_suffix(1);
  Log(Level::kInfo, "task log", {{"task", task_id_}, {"handler", handler_}, {"line", line}});
}

}  // namespace threadmill::service
