#include "service/handlers/worker/protocol.h"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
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

// The protocol's own keys in one line. One that is absent is null, and one that holds an array or
// an object is kept empty, so junk costs no memory.
struct LineFields {
  Json output, id, chunk, error, retryable, progress, message, log, ready, cancel, retire, version;
};

// Fills in `LineFields` as the library parses, which is twice as fast as building its tree.
class FieldReader final : public Json::json_sax_t {
 public:
  explicit FieldReader(LineFields& fields) : fields_(fields) {}

  bool key(std::string& name) override {
    static constexpr std::array<std::pair<std::string_view, Json LineFields::*>, 12> kKeys = {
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
         {"version", &LineFields::version}}};
    const auto* const found =
        std::ranges::find(kKeys, name, [](const auto& entry) { return entry.first; });
    next_ = depth_ == 1 && found != kKeys.end() ? &(fields_.*found->second) : nullptr;
    return true;
  }

  bool null() override { return Set(nullptr); }
  bool boolean(bool value) override { return Set(value); }
  bool number_integer(std::int64_t value) override { return Set(value); }
  bool number_unsigned(std::uint64_t value) override { return Set(value); }
  bool number_float(double value, const std::string& /*text*/) override { return Set(value); }
  bool string(std::string& value) override { return Set(std::move(value)); }
  bool binary(Json::binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return Nest(+1); }
  bool start_array(std::size_t /*size*/) override { return Nest(+1); }
  bool end_object() override { return Nest(-1); }
  bool end_array() override { return Nest(-1); }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  template <typename T>
  bool Set(T&& value) {
    if (next_ != nullptr) *std::exchange(next_, nullptr) = std::forward<T>(value);
    return true;
  }

  bool Nest(int step) {
    depth_ += step;
    return Set(Json::value_t::array);
  }

  LineFields& fields_;
  Json* next_ = nullptr;
  std::int64_t depth_ = 0;
};

absl::Status ParseObject(std::string_view line, LineFields& fields) {
  const auto parse = [&fields](std::string_view text) {
    FieldReader reader(fields);
    return Json::sax_parse(text, &reader);
  };
  const std::size_t start = line.find_first_not_of(" \t\r\xef\xbb\xbf");
  if (start != std::string_view::npos && line[start] == '{' &&
      (parse(line) || parse(WithValidText(line)))) {
    return absl::OkStatus();
  }
  return Invalid("sent a line that is not a JSON object: ", Quoted(line));
}

const std::string& Text(const Json& string) { return string.get_ref<const std::string&>(); }

// An empty error beside an output counts as absent, as a null does, since that is how many
// languages write an unset field.
absl::Status ParseFinal(const LineFields& reply, std::string_view line, AttemptResult& result) {
  const bool has_error =
      !reply.error.is_null() && !(reply.output.is_string() && reply.error == Json(""));
  if (has_error && reply.error.is_string() &&
      (reply.retryable.is_null() || reply.retryable.is_boolean())) {
    result = Failed({.reason = FailureReason::kWorkerError,
                     .message = Shortened(Text(reply.error)),
                     .retryable = reply.retryable != false});
  } else if (has_error || !reply.output.is_string()) {
    return Invalid(R"(sent neither {"output": base64} nor {"error": text, "retryable": boolean}: )",
                   Quoted(line));
  } else if (!absl::Base64Unescape(Text(reply.output), &result.output)) {
    return Invalid("sent an output that is not base64: ", Quoted(line));
  }
  return absl::OkStatus();
}

absl::Status ParseUpdate(const LineFields& update, std::string_view line, WorkerLine& parsed) {
  if (!update.chunk.is_null() &&
      (!update.chunk.is_string() ||
       !absl::Base64Unescape(Text(update.chunk), &parsed.chunk.emplace()))) {
    return Invalid("sent a chunk that is not base64: ", Quoted(line));
  }
  if (!update.log.is_null()) {
    if (!update.log.is_string()) return Invalid("sent a log that is not text: ", Quoted(line));
    parsed.log = Text(update.log);
    if (!parsed.log->ends_with('\n')) *parsed.log += '\n';
  }
  if (const Json& progress = update.progress; !progress.is_null()) {
    if (!progress.is_number() || progress < 0 || progress > 1) {
      return Invalid("sent a progress that is not a number from 0 to 1: ", Quoted(line));
    }
    parsed.progress = {progress, update.message.is_string()
                                     ? Shortened(Text(update.message), kLongestProgressMessage)
                                     : ""};
  }
  return absl::OkStatus();
}

bool Consume(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

// Nearly every line is `{"id":"...","output":"..."}`, perhaps with no id or with Python's spaces.
// The JSON library would take longer over it than all the rest of a small task does. Any other
// line, and one with an escape, gives nothing.
std::optional<WorkerLine> ParsePlainOutput(std::string_view line) {
  const auto consume_key = [&line](std::string_view key) {
    return Consume(line, key) && (Consume(line, ":\"") || Consume(line, ": \""));
  };
  WorkerLine parsed = {.is_final = true};
  if (!Consume(line, "{") || !line.ends_with("\"}")) return std::nullopt;
  line.remove_suffix(2);
  if (line.starts_with("\"id\"")) {
    if (!consume_key("\"id\"")) return std::nullopt;
    parsed.id = line.substr(0, line.find('"'));
    line.remove_prefix(parsed.id.size());
    const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
    if (!std::ranges::all_of(parsed.id, is_plain)) return std::nullopt;
    if (!Consume(line, "\", ") && !Consume(line, "\",")) return std::nullopt;
  }
  // Base64 has no quote and no backslash.
  if (!consume_key("\"output\"") ||
      !absl::Base64Unescape({line.data(), line.size()}, &parsed.result.output)) {
    return std::nullopt;
  }
  return parsed;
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
  LineFields fields;
  RETURN_IF_ERROR(ParseObject(line, fields));
  if (fields.ready == true)
    return Handshake{.wants_cancels = fields.cancel == true, .version = fields.version.dump()};
  return Invalid("sent ", Quoted(line), R"( instead of {"ready": true})");
}

absl::StatusOr<WorkerLine> ParseLine(std::string_view line) {
  if (std::optional<WorkerLine> plain = ParsePlainOutput(line)) return *std::move(plain);
  LineFields fields;
  RETURN_IF_ERROR(ParseObject(line, fields));
  WorkerLine parsed;
  if (fields.id.is_string()) parsed.id = Text(fields.id);
  parsed.is_final = !fields.output.is_null() || !fields.error.is_null() ||
                    (fields.chunk.is_null() && fields.log.is_null() && fields.progress.is_null());
  parsed.retires = parsed.is_final && fields.retire == true;
  parsed.fault =
      parsed.is_final ? ParseFinal(fields, line, parsed.result) : ParseUpdate(fields, line, parsed);
  return parsed;
}

}  // namespace threadmill::service
