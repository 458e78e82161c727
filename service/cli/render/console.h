// Standard output and standard error. Nothing reaches a terminal that it would obey.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "threadmill/duration.h"

namespace threadmill::service {

// To standard output: the exact bytes, except that a terminal gets whole lines of printable text.
// If the reader has gone, SIGPIPE ends the process, unless an `Interrupts` defers that.
absl::Status Print(std::string_view bytes);

// The exact bytes, even to a terminal.
absl::Status WriteOutput(std::string_view bytes);

// A task's log, to standard error, as whole lines of printable text.
void PrintLog(std::string_view log);

// "threadmill: <message>", to standard error.
void Say(std::string_view message);

// Printable, and with no tab or newline either.
std::string OneLine(std::string_view bytes);

// "1 task", "2 tasks".
std::string Count(std::int64_t count, const char* noun);

// "0.25", "12.5", "840", "12.3k", "1.2M".
std::string Rounded(double number);

// To the microsecond below a second, and to the millisecond above.
std::string FormatElapsed(Duration elapsed);

}  // namespace threadmill::service
