// The lines of JSON that pass between the server and a warm worker.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "service/handlers/handler.h"

namespace threadmill::service {

// A JSON object, without a newline.
std::string EncodeRequest(const std::string& id, std::string_view payload, const StringMap& params,
                          std::string_view traceparent = {});

struct Handshake {
  bool wants_cancels = false;
  std::string version = {};  // Of its code, as JSON. It is only ever compared.
};

// What a worker says of a task.
struct WorkerLine {
  std::string id = {};    // Empty if it has none.
  bool is_final = false;  // If so, only `result` and `retires` count.
  bool retires = false;
  absl::Status fault = {};  // Why the rest cannot be used.
  AttemptResult result = {};
  std::optional<std::string> chunk = {};
  std::optional<std::string> log = {};
  std::optional<Progress> progress = {};
};

// An error from these means that the worker broke the protocol.
absl::StatusOr<Handshake> ParseHandshake(std::string_view line);
absl::StatusOr<WorkerLine> ParseLine(std::string_view line);

// The longest reply line that is read: room for that much output in base64, also from an encoder
// that escapes every slash.
constexpr std::int64_t LongestReply(std::int64_t output_limit) { return 3 * output_limit + kMiB; }

}  // namespace threadmill::service
