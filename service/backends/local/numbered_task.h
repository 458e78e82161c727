// A local pool's task, whether it is in memory or only in the journal.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "service/execution/attempt_runner.h"
#include "service/model/task_handle.h"

namespace threadmill::service {

// Moves a `payload_file`, if the request has one, into its `payload`. It blocks.
inline absl::Status ReadPayloadFile(Request& request, std::int64_t payload_size) {
  if (!request.payload_file) return absl::OkStatus();
  const SpoolFile& file = *request.payload_file->file;
  if (file.size() > payload_size)
    return Invalid("payload is past limits.payload_size, ", payload_size);
  ASSIGN_OR_RETURN(request.payload, file.Read(0, file.size()));
  request.payload_file = nullptr;
  return absl::OkStatus();
}

class NumberedTask : public TaskHandle {
 public:
  std::uint64_t number() const { return number_; }

  // Nothing once it has succeeded, or if it has ended and that was too large to keep. It may block.
  virtual absl::StatusOr<std::optional<Request>> CopyRequest() const = 0;
  virtual bool has_request() const = 0;
  // Has the task end as soon as it can. Returns false if it has ended, or is being stopped already.
  virtual bool Stop(StopCause /*cause*/) { return false; }
  // Makes it due now. Returns false unless it is SCHEDULED.
  virtual bool Wake() { return false; }

  std::atomic<bool> was_rerun = false;

 protected:
  NumberedTask(std::uint64_t number, Request&& request, const std::string* pool_name,
               absl::Time create_time)
      : TaskHandle(std::move(request), pool_name, create_time), number_(number) {}

 private:
  const std::uint64_t number_;
};

}  // namespace threadmill::service
