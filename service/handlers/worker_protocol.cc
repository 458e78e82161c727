#include "service/handlers/worker_protocol.h"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "re2/re2.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

using Json = nlohmann::json;

// A file name that is not UTF-8 reaches a worker's JSON as it is, or as half a surrogate pair.
std::string WithValidText(std::string_view line) {
  static const RE2 kEscape(R"((?i)(\\ud[89ab]..\\ud[c-f]..)|(\\ud[89a-f]..)|\\.)");
  std::string text = AsUtf8(line);
  std::array<re2::StringPiece, 3> found;
  for (std::size_t next = 0;
       kEscape.Match(text, next, text.size(), RE2::UNANCHORED, found.data(), found.size());) {
    const std::size_t start = found[0].data() - text.data();
    if (!found[2].empty()) std::ranges::copy(std::string_view("\\ufffd"), &text[start]);
    next = start + found[0].size();
  }
  return text;
}

// Keeps only the protocol's own keys, and nothing nested, so junk costs no memory.
absl::StatusOr<Json> ParseObject(std::string_view line) {
  const auto keep = [](int depth, Json::parse_event_t event, const Json& parsed) {
    if (depth > 1) return false;
    if (event != Json::parse_event_t::key) return true;
    return parsed == "ready" || parsed == "output" || parsed == "error" || parsed == "retryable";
  };
  const std::size_t start = line.find_first_not_of(" \t\r\xef\xbb\xbf");
  if (start != std::string_view::npos && line[start] == '{') {
    Json object = Json::parse(line, keep, /*allow_exceptions=*/false);
    if (object.is_discarded()) object = Json::parse(WithValidText(line), keep, false);
    if (object.is_object()) return object;
  }
  return Invalid("sent a line that is not a JSON object: ", Quoted(line));
}

}  // namespace

std::string EncodeRequest(const std::string& id, std::string_view payload,
                          const StringMap& params) {
  std::string line =
      absl::StrCat(R"({"id":")", id, R"(","payload":")",
                   absl::Base64Escape({payload.data(), payload.size()}), R"(","params":{)");
  const char* separator = "";
  for (const auto& [name, value] : params) {
    absl::StrAppend(&line, std::exchange(separator, ","), JsonString(name), ":", JsonString(value));
  }
  line += "}}\n";
  return line;
}

absl::Status ParseHandshake(std::string_view line) {
  ASSIGN_OR_RETURN(Json object, ParseObject(line));
  if (object["ready"] == true) return absl::OkStatus();
  return Invalid("sent ", Quoted(line), R"( instead of {"ready": true})");
}

// A null counts as absent, as does an empty error beside an output, since that is how many
// languages write an unset field.
absl::StatusOr<AttemptResult> ParseReply(std::string_view line) {
  ASSIGN_OR_RETURN(Json reply, ParseObject(line));
  if (reply["error"] == Json("") && reply["output"].is_string()) reply["error"] = nullptr;
  const Json& error = reply["error"];
  const Json& retryable = reply["retryable"];
  const Json& output = reply["output"];
  if (error.is_string() && (retryable.is_null() || retryable.is_boolean())) {
    return Failed({.reason = FailureReason::kWorkerError,
                   .message = Shortened(error.get_ref<const std::string&>()),
                   .retryable = retryable != false});
  }
  if (!error.is_null() || !output.is_string()) {
    return Invalid(R"(sent neither {"output": base64} nor {"error": text, "retryable": boolean}: )",
                   Quoted(line));
  }
  AttemptResult result;
  if (!absl::Base64Unescape(output.get_ref<const std::string&>(), &result.output)) {
    return Invalid("sent an output that is not base64: ", Quoted(line));
  }
  return result;
}

}  // namespace threadmill::service
