// A local worker's messages as lines of JSON.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "service/handlers/worker/channel.h"

namespace threadmill::service {

// Adds a JSON object to `line`, without a newline.
void AppendRequest(std::string& line, const Attempt& attempt);

struct Handshake {
  // Whether the worker is an app's, and has not declared that function.
  bool Lacks(std::string_view function) const { return declaration && !declaration->Has(function); }

  bool wants_cancels = false;
  bool takes_ahead = false;
  std::string version = {};                             // Of its code. It is only ever compared.
  std::shared_ptr<const Declaration> declaration = {};  // Null unless it is an app's.
};

// An error from these means that the worker broke the protocol.
absl::StatusOr<Handshake> ParseHandshake(std::string_view line, bool is_app = false);
absl::StatusOr<WorkerMessage> ParseLine(std::string_view line);

// The longest reply line that is read: room for that much output in base64, also from an encoder
// that escapes every slash.
constexpr std::int64_t LongestReply(std::int64_t output_limit) { return 3 * output_limit + kMiB; }

}  // namespace threadmill::service
