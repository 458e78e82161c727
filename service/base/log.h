// The server's log: one JSON object a line, on standard error.
#pragma once

#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {

enum class Level : std::uint8_t { kInfo, kWarning, kError };

struct LogField {
  LogField() = default;  // It is left out.
  LogField(const char* name, std::string_view text)
      : key(name), json(Printable(JsonString(text))) {}
  LogField(const char* name, std::int64_t number) : key(name), json(std::to_string(number)) {}

  const char* key = nullptr;
  std::string json;
};

// `message` is fixed text; whatever varies goes in `fields`.
void Log(Level level, const char* message, std::initializer_list<LogField> fields = {});

// For a kind of line that clients can cause at will: it lets through 100 a second. Thread-safe.
class LogLimiter {
 public:
  // If the line may be written, returns how many were left out before it.
  std::optional<std::int64_t> Admit();

 private:
  std::atomic<std::int64_t> second_ = 0;
  std::atomic<std::int64_t> lines_ = 0;  // In that second.
  std::atomic<std::int64_t> omitted_ = 0;
};

// From now on a thread does the writing, so that a reader who stalls holds nobody up. Past 1 MiB of
// unwritten lines, new ones are dropped.
absl::Status StartLogThread();

// Waits up to a second for the lines so far to be written.
void FlushLog();

// For want of room, or because a write failed.
std::int64_t DroppedLogLines();

}  // namespace threadmill::service
