// For `log_tasks`: makes each line that an attempt logs a line of the server's log too.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "service/base/mutex.h"
#include "service/model/request.h"
#include "service/model/task_output.h"

namespace threadmill::service {

// Thread-safe. Destroying it writes the last line, if that has no end.
class TaskLogCopier final : public LogSink {
 public:
  // A longer line is written in pieces.
  static constexpr std::size_t kLongestLine = 8 * kKiB;

  TaskLogCopier(std::string task_id, const Request& request)
      : task_id_(std::move(task_id)), handler_(request.handler) {}
  ~TaskLogCopier() override;

  void Add(std::string_view bytes) override ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  void Write(std::string_view line) const;

  const std::string task_id_;
  const std::string handler_;
  Mutex mutex_;
  std::string unwritten_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
