#include "service/base/text.h"

#include <nlohmann/json.hpp>
#include <simdjson.h>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "service/base/status.h"

namespace threadmill::service {

namespace {

std::string DumpAsJson(std::string_view bytes) {
  return nlohmann::json(bytes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string AsUtf8(std::string_view bytes) {
  if (IsUtf8(bytes)) return std::string(bytes);
  simdjson::dom::parser parser;
  return std::string(parser.parse(DumpAsJson(bytes)).get_string().value());
}

// JSON allows Unicode's three other line breaks in a string, but many line readers split at them.
std::string JsonString(std::string_view bytes) {
  return absl::StrReplaceAll(DumpAsJson(bytes),
                             {{"\u0085", "\\u0085"}, {"\u2028", "\\u2028"}, {"\u2029", "\\u2029"}});
}

std::string Shortened(std::string_view bytes, std::size_t limit) {
  return AsUtf8(bytes.substr(0, limit)) + (bytes.size() > limit ? "..." : "");
}

std::string Quoted(std::string_view bytes) { return Printable(JsonString(Shortened(bytes, 100))); }

std::string Printable(std::string_view bytes) {
  const std::string text = AsUtf8(bytes);
  std::string printable;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(text[i + 1]);
    if (byte == 0xc2 && next < 0xa0) {  // U+0080 to U+009F, which terminals obey too.
      absl::StrAppendFormat(&printable, "\\u%04x", next);
      ++i;
    } else if ((byte < ' ' && byte != '\t' && byte != '\n') || byte == 0x7f) {
      absl::StrAppendFormat(&printable, "\\u%04x", byte);
    } else {
      printable += text[i];
    }
  }
  return printable;
}

bool IsUtf8(std::string_view bytes) { return simdjson::validate_utf8(bytes.data(), bytes.size()); }

bool IsJson(std::string_view bytes) {
  // The parser would skip a byte order mark, and stop at a NUL.
  return !bytes.starts_with('\xef') && bytes.find('\0') == std::string_view::npos &&
         nlohmann::json::accept(bytes);
}

absl::StatusOr<std::string> ReadText(const std::string& name, const std::string& text) {
  if (!IsUtf8(text)) return Invalid(name, " is ", Quoted(text), ", which is not UTF-8");
  return text;
}

std::string JoinWords(std::vector<std::string> words, const char* conjunction) {
  const std::string last = words.back();
  words.pop_back();
  return absl::StrCat(absl::StrJoin(words, ", "), " ", conjunction, " ", last);
}

}  // namespace threadmill::service
