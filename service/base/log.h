// The server's log: one JSON object a line, on standard error.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {

enum class Level : std::uint8_t { kInfo, kWarning, kError };

struct LogField {
  LogField(const char* name, std::string_view text)
      : key(name), json(Printable(JsonString(text))) {}
  LogField(const char* name, std::int64_t number) : key(name), json(std::to_string(number)) {}

  const char* key;
  std::string json;
};

// `message` is fixed text; whatever varies goes in `fields`.
void Log(Level level, const char* message, std::initializer_list<LogField> fields = {});

// From now on a thread does the writing, so that a reader who stalls holds nobody up. Past 1 MiB of
// unwritten lines, new ones are dropped.
absl::Status StartLogThread();

// Waits up to a second for the lines so far to be written.
void FlushLog();

// For want of room, or because a write failed.
std::int64_t DroppedLogLines();

}  // namespace threadmill::service
