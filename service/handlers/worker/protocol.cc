#include "service/handlers/worker/protocol.h"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include <simdjson.h>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "re2/re2.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

namespace ondemand = simdjson::ondemand;

// A parser reserves about seven times the length of its longest line. Each thread keeps one for
// lines up to this long. A longer line gets a parser of its own, which is freed afterwards.
constexpr std::size_t kLongestLineForKeptParser = 64 * kKiB;

struct LineParser {
  ondemand::parser parser;
  std::string padded_line;
};

struct LineField {
  bool is(std::string_view literal) const { return !is_string && text == literal; }
  bool is_set() const { return !is("null"); }
  absl::string_view view() const { return {text.data(), text.size()}; }

  bool is_string = false;
  std::string_view text = "null";  // A string's contents, or any other value's first token.
};

// The protocol's own keys in one line. They are valid until the thread parses another.
struct LineFields {
  LineField output, id, chunk, error, retryable, progress, message, log, ready, cancel, retire,
      version, invalid, retry_after, ahead;
  std::optional<std::string_view> fork;  // Its JSON.
  std::unique_ptr<LineParser> own_parser;
};

constexpr std::array<std::pair<std::string_view, LineField LineFields::*>, 15> kLineKeys = {
    {{"output", &LineFields::output},
     {"id", &LineFields::id},
     {"chunk", &LineFields::chunk},
     {"error", &LineFields::error},
     {"retryable", &LineFields::retryable},
     {"progress", &LineFields::progress},
     {"message", &LineFields::message},
     {"log", &LineFields::log},
     {"ready", &LineFields::ready},
     {"cancel", &LineFields::cancel},
     {"retire", &LineFields::retire},
     {"version", &LineFields::version},
     {"invalid", &LineFields::invalid},
     {"retry_after", &LineFields::retry_after},
     {"ahead", &LineFields::ahead}}};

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

// False unless `line` is one JSON object. The values of unknown keys are skipped unread.
bool ReadFields(std::string_view line, LineFields& fields) {
  thread_local LineParser kept_parser;
  if (line.size() > kLongestLineForKeptParser) fields.own_parser = std::make_unique<LineParser>();
  auto& [parser, padded] = fields.own_parser ? *fields.own_parser : kept_parser;
  padded.reserve(line.size() + simdjson::SIMDJSON_PADDING);
  padded.assign(line).append(simdjson::SIMDJSON_PADDING, ' ');
  ondemand::document document;
  ondemand::object object;
  if (parser.iterate(padded.data(), line.size(), padded.size()).get(document) ||
      document.get_object().get(object)) {
    return false;
  }
  for (auto member : object) {
    std::string_view key;
    ondemand::value value;
    if (member.unescaped_key().get(key) || member.value().get(value)) return false;
    if (key == "fork" && !value.raw_json_token().starts_with("null")) {
      if (simdjson::to_json_string(value).get(fields.fork.emplace())) return false;
      continue;
    }
    const auto* const known = std::ranges::find(kLineKeys, key, [](auto row) { return row.first; });
    if (known == kLineKeys.end()) continue;
    const std::string_view token = value.raw_json_token();
    LineField& field = fields.*known->second;
    field = {token.starts_with('"'), token.substr(0, token.find_last_not_of(" \t\r\n") + 1)};
    if (field.is_string && value.get_string().get(field.text)) return false;
  }
  return document.current_location().error() == simdjson::OUT_OF_BOUNDS;  // Nothing follows.
}

absl::Status ParseObject(std::string_view line, LineFields& fields) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  if (ReadFields(line, fields)) return absl::OkStatus();
  fields = {};
  if (ReadFields(WithValidText(line), fields)) return absl::OkStatus();
  return Invalid("sent a line that is not a JSON object: ", Quoted(line));
}

// The fields that go with an error.
absl::Status ParseErrorDetails(const LineFields& reply, std::string_view line, Failure& failure) {
  if (reply.invalid.is("true")) {
    failure.reason = FailureReason::kInvalidInput;
    failure.retryable = false;
  }
  if (!reply.retry_after.is_set()) return absl::OkStatus();
  double seconds = 0;
  if (reply.retry_after.is_string || !absl::SimpleAtod(reply.retry_after.view(), &seconds) ||
      !(seconds >= 0))
    return Invalid("sent a retry_after that is not a number of seconds: ", Quoted(line));
  failure.retry_after = RetryDelayOf(absl::Seconds(seconds));
  return absl::OkStatus();
}

// An empty error beside an output or a fork counts as absent, as a null does, since that is how
// many languages write an unset field.
absl::Status ParseFinal(const LineFields& reply, std::string_view line, AttemptResult& result) {
  const bool has_error =
      reply.error.is_set() && !((reply.output.is_string || reply.fork) && reply.error.text.empty());
  const bool is_retryable = !reply.retryable.is_set() || reply.retryable.is("true");
  if (has_error && reply.error.is_string && (is_retryable || reply.retryable.is("false"))) {
    result = Failed({.reason = FailureReason::kWorkerError,
                     .message = Shortened(reply.error.text),
                     .retryable = is_retryable});
    return ParseErrorDetails(reply, line, *result.failure);
  }
  if (!has_error && reply.fork) {
    result.fork = *reply.fork;
    // An output beside a fork is refused later, as one in chunks is.
    if (!reply.output.is_set()) return absl::OkStatus();
  }
  if (has_error || !reply.output.is_string) {
    return Invalid(R"(sent neither {"output": base64} nor {"error": text, "retryable": boolean}: )",
                   Quoted(line));
  }
  if (!absl::Base64Unescape(reply.output.view(), &result.output)) {
    return Invalid("sent an output that is not base64: ", Quoted(line));
  }
  return absl::OkStatus();
}

absl::Status ParseUpdate(const LineFields& update, std::string_view line, WorkerMessage& parsed) {
  if (update.chunk.is_set() &&
      (!update.chunk.is_string ||
       !absl::Base64Unescape(update.chunk.view(), &parsed.chunk.emplace()))) {
    return Invalid("sent a chunk that is not base64: ", Quoted(line));
  }
  if (update.log.is_set()) {
    if (!update.log.is_string) return Invalid("sent a log that is not text: ", Quoted(line));
    parsed.log = update.log.text;
    if (!parsed.log->ends_with('\n')) *parsed.log += '\n';
  }
  if (update.progress.is_set()) {
    double share = 0;
    const bool is_a_share = !update.progress.is_string &&
                            absl::SimpleAtod(update.progress.view(), &share) && share >= 0 &&
                            share <= 1;
    if (!is_a_share) {
      return Invalid("sent a progress that is not a number from 0 to 1: ", Quoted(line));
    }
    const std::string_view message = update.message.is_string ? update.message.text : "";
    parsed.progress = {share, Shortened(message, kLongestProgressMessage)};
  }
  return absl::OkStatus();
}

}  // namespace

void AppendRequest(std::string& line, const Attempt& attempt) {
  const std::string_view payload = attempt.payload.substr(attempt.results_size);
  absl::StrAppend(&line, R"({"id":")", attempt.task_id, R"(","payload":")",
                  absl::Base64Escape({payload.data(), payload.size()}), R"(","params":{)");
  const char* separator = "";
  for (const auto& [name, value] : attempt.params) {
    absl::StrAppend(&line, std::exchange(separator, ","), JsonString(name), ":", JsonString(value));
  }
  // A handler's name needs no escaping.
  (line += R"(},"handler":")") += attempt.handler;
  absl::StrAppend(&line, R"(","attempt":)", attempt.count, R"(,"max_attempts":)",
                  attempt.max_attempts);
  for (const auto& [name, text] : {std::pair{R"(,"key":)", attempt.key},
                                   {R"(,"client":)", attempt.client},
                                   {R"(,"content_type":)", attempt.content_type},
                                   {R"(,"traceparent":)", attempt.traceparent}}) {
    if (!text.empty()) absl::StrAppend(&line, name, JsonString(text));
  }
  if (attempt.results_size > 0)
    (line += R"(,"results":)") += attempt.payload.substr(0, attempt.results_size);
  line += '}';
}

absl::StatusOr<Handshake> ParseHandshake(std::string_view line, bool is_app) {
  LineFields fields;
  RETURN_IF_ERROR(ParseObject(line, fields));
  if (!fields.ready.is("true")) {
    return Invalid("sent ", Quoted(line), R"( instead of {"ready": true})");
  }
  Handshake handshake = {fields.cancel.is("true"), fields.ahead.is("true"),
                         std::string(fields.version.text)};
  if (is_app) {
    ASSIGN_OR_RETURN(handshake.declaration, Declaration::Parse(line));
  }
  return handshake;
}

absl::StatusOr<WorkerMessage> ParseLine(std::string_view line) {
  LineFields fields;
  RETURN_IF_ERROR(ParseObject(line, fields));
  WorkerMessage parsed;
  if (fields.id.is_string) parsed.id = fields.id.text;
  parsed.is_final = fields.output.is_set() || fields.error.is_set() || fields.fork ||
                    !(fields.chunk.is_set() || fields.log.is_set() || fields.progress.is_set());
  parsed.retires = parsed.is_final && fields.retire.is("true");
  parsed.fault =
      parsed.is_final ? ParseFinal(fields, line, parsed.result) : ParseUpdate(fields, line, parsed);
  return parsed;
}

}  // namespace threadmill::service
