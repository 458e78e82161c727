// Text to show or send, also from arbitrary bytes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace threadmill::service {

inline constexpr const char* kVersion = THREADMILL_VERSION;

// Bytes that are not UTF-8 become U+FFFD.
std::string AsUtf8(std::string_view bytes);

// A JSON string, with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string JsonString(std::string_view bytes);

// Valid UTF-8, cut short with "..." after `limit` bytes: fit for a proto string or a gRPC status.
std::string Shortened(std::string_view bytes, std::size_t limit = 1024);

// Someone's text inside a message: quoted, escaped and cut to 100 bytes.
std::string Quoted(std::string_view bytes);

// For a terminal: valid UTF-8 with control characters, other than tab and newline, spelled out.
std::string Printable(std::string_view bytes);

bool IsUtf8(std::string_view bytes);
bool IsJson(std::string_view bytes);
// `text` itself if it is UTF-8, as a proto string must be. The error begins with `name`.
absl::StatusOr<std::string> ReadText(const std::string& name, const std::string& text);

// "a, b or c", with "or" as the `conjunction`.
std::string JoinWords(std::vector<std::string> words, const char* conjunction);

// "a, b, c", for saying what exists.
template <typename Map>
std::string JoinKeys(const Map& map) {
  std::string keys;
  for (const auto& entry : map) keys += (keys.empty() ? "" : ", ") + entry.first;
  return keys;
}

}  // namespace threadmill::service
