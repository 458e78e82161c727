// The parser of a worker's lines, which skips what it does not need, against one that keeps it all.
#include <cstddef>
#include <cstdint>
#include <string>

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/handlers/worker/protocol.h"
#include "tests/fuzz/require.h"
#include "tests/support/manual_clock.h"

namespace threadmill::service {
namespace {

using Json = nlohmann::json;

// A line that is not final is not a reply.
absl::StatusOr<AttemptResult> ParseReply(const std::string& text) {
  ASSIGN_OR_RETURN(const WorkerMessage line, ParseLine(text));
  RETURN_IF_ERROR(line.fault);
  REQUIRE(!line.progress || (line.progress->fraction >= 0 && line.progress->fraction <= 1));
  if (!line.is_final) return Invalid("it is not final");
  return line.result;
}

void CheckLine(const std::string& line) {
  Json whole = Json::parse(line, nullptr, /*allow_exceptions=*/false);
  // Text that is not UTF-8 may yet be mended. The other parser takes a NUL for the end.
  if (!whole.is_object() || line.find('\0') != std::string::npos) {
    ParseReply(line).IgnoreError();
    return;
  }
  REQUIRE(ParseHandshake(line).ok() == (whole["ready"] == true));

  const Json error = whole["error"];
  const Json retryable = whole["retryable"];
  std::string output;
  const bool has_output = whole["output"].is_string() &&
                          absl::Base64Unescape(whole["output"].get<std::string>(), &output);
  const absl::StatusOr<AttemptResult> reply = ParseReply(line);
  if (!reply.ok()) {
    REQUIRE(!has_output || !error.is_null());
    // The message goes into a proto string and a log line.
    const std::string message = MessageOf(reply.status());
    REQUIRE(message.size() < 1024 && Printable(message) == message);
  } else if (reply->failure) {
    REQUIRE(error == reply->failure->message && reply->output.empty());
    REQUIRE(reply->failure->retryable == (retryable != false && whole["invalid"] != true));
  } else if (reply->fork) {
    REQUIRE(Json::parse(*reply->fork) == whole["fork"]);
  } else {
    REQUIRE(has_output && reply->output == output && (error.is_null() || error == Json("")));
  }
}

// Any bytes survive a worker that sends a request's payload back.
void CheckRoundTrip(const std::string& bytes) {
  std::string line;
  const std::string id = "id";
  const StringMap params = {{"p", bytes}};
  const Limits limits;
  TaskOutput output;
  const test::ManualClock clock;
  AppendRequest(line, {id,
                       1,
                       bytes,
                       nullptr,
                       params,
                       limits,
                       nullptr,
                       {},
                       {},
                       output,
                       clock,
                       {},
                       {},
                       {},
                       {},
                       "h",
                       bytes});
  REQUIRE(line.find('\n') == std::string::npos);
  Json request = Json::parse(line);
  request["output"] = request["payload"];
  const absl::StatusOr<AttemptResult> reply = ParseReply(request.dump());
  REQUIRE(reply.ok() && !reply->failure && reply->output == bytes);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string bytes(data, data + size);
  CheckLine(bytes);
  CheckRoundTrip(bytes);
  return 0;
}

}  // namespace threadmill::service
