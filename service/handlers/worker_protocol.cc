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
    static constexpr std::array<std::string_view, 11> kKeys = {
        "output",  "id",  "chunk", "error",  "retryable", "progress",
        "message", "log", "ready", "cancel", "retire"};
    return std::ranges::count(kKeys, parsed.get_ref<const std::string&>()) > 0;
  };
  const std::size_t start = line.find_first_not_of(" \t\r\xef\xbb\xbf");
  if (start != std::string_view::npos && line[start] == '{') {
    Json object = Json::parse(line, keep, /*allow_exceptions=*/false);
    if (object.is_discarded()) object = Json::parse(WithValidText(line), keep, false);
    if (object.is_object()) return object;
  }
  return Invalid("sent a line that is not a JSON object: ", Quoted(line));
}

// A null counts as absent, as does an empty error beside an output, since that is how many
// languages write an unset field.
absl::StatusOr<AttemptResult> ParseFinal(Json& reply, std::string_view line) {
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

// Null if it is absent or null.
const Json* Find(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

absl::Status ParseUpdate(const Json& object, std::string_view line, WorkerLine& parsed) {
  if (const Json* chunk = Find(object, "chunk")) {
    if (!chunk->is_string() ||
        !absl::Base64Unescape(chunk->get_ref<const std::string&>(), &parsed.chunk.emplace())) {
      return Invalid("sent a chunk that is not base64: ", Quoted(line));
    }
  }
  if (const Json* log = Find(object, "log")) {
    if (!log->is_string()) return Invalid("sent a log that is not text: ", Quoted(line));
    parsed.log = log->get<std::string>();
    if (!parsed.log->ends_with('\n')) *parsed.log += '\n';
  }
  if (const Json* progress = Find(object, "progress")) {
    if (!progress->is_number() || *progress < 0 || *progress > 1) {
      return Invalid("sent a progress that is not a number from 0 to 1: ", Quoted(line));
    }
    const Json* message = Find(object, "message");
    const bool has_message = message != nullptr && message->is_string();
    parsed.progress = {*progress, has_message ? Shortened(message->get_ref<const std::string&>(),
                                                          kLongestProgressMessage)
                                              : ""};
  }
  return absl::OkStatus();
}

}  // namespace

std::string EncodeRequest(const std::string& id, std::string_view payload, const StringMap& params,
                          std::string_view traceparent) {
  std::string line =
      absl::StrCat(R"({"id":")", id, R"(","payload":")",
                   absl::Base64Escape({payload.data(), payload.size()}), R"(","params":{)");
  const char* separator = "";
  for (const auto& [name, value] : params) {
    absl::StrAppend(&line, std::exchange(separator, ","), JsonString(name), ":", JsonString(value));
  }
  line += '}';
  if (!traceparent.empty()) ((line += R"(,"traceparent":")") += traceparent) += '"';
  line += '}';
  return line;
}

absl::StatusOr<Handshake> ParseHandshake(std::string_view line) {
  ASSIGN_OR_RETURN(Json object, ParseObject(line));
  if (object["ready"] == true) return Handshake{.wants_cancels = object["cancel"] == true};
  return Invalid("sent ", Quoted(line), R"( instead of {"ready": true})");
}

absl::StatusOr<WorkerLine> ParseLine(std::string_view line) {
  ASSIGN_OR_RETURN(Json object, ParseObject(line));
  const auto has = [&object](const char* key) { return Find(object, key) != nullptr; };
  WorkerLine parsed;
  if (const Json* id = Find(object, "id"); id != nullptr && id->is_string()) parsed.id = *id;
  parsed.is_final =
      has("output") || has("error") || !(has("chunk") || has("log") || has("progress"));
  if (parsed.is_final) {
    parsed.retires = has("retire") && object["retire"] == true;
    absl::StatusOr<AttemptResult> result = ParseFinal(object, line);
    parsed.fault = result.status();
    parsed.result = std::move(result).value_or(AttemptResult());
  } else {
    parsed.fault = ParseUpdate(object, line, parsed);
  }
  return parsed;
}

}  // namespace threadmill::service
