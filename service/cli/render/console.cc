#include "service/cli/render/console.h"

#include <unistd.h>

#include <array>
#include <csignal>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "service/base/poll.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/base/units.h"
#include "service/cli/interrupts.h"

namespace threadmill::service {
namespace {

std::string AsLines(std::string_view bytes) {
  std::string text = Printable(absl::StrReplaceAll(std::string(bytes), {{"\r\n", "\n"}}));
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  return text;
}

}  // namespace

// Unlike `WriteAll`, it lets Ctrl-C through while the reader is stalled.
absl::Status WriteOutput(std::string_view bytes) {
  while (!bytes.empty() && !Interrupts::Caught()) {
    const ssize_t count = write(STDOUT_FILENO, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {  // Another process made the shared pipe non-blocking.
      std::array output = {Writable(STDOUT_FILENO)};
      Poll(output, kNever);
    } else if (errno != EINTR && !Interrupts::Caught()) {
      if (errno == EPIPE) Interrupts::Die(SIGPIPE);  // The parent left it ignored.
      return SystemError("standard output");
    }
  }
  return absl::OkStatus();
}

absl::Status Print(std::string_view bytes) {
  return isatty(STDOUT_FILENO) != 0 ? WriteOutput(AsLines(bytes)) : WriteOutput(bytes);
}

void PrintLog(std::string_view log) {
  WriteAll(STDERR_FILENO, "standard error", AsLines(log)).IgnoreError();
}

void Say(std::string_view message) { PrintLog("threadmill: " + std::string(message)); }

std::string OneLine(std::string_view bytes) {
  return absl::StrReplaceAll(Printable(bytes), {{"\n", "\\n"}, {"\t", "\\t"}});
}

std::string Count(std::int64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string Rounded(double number) {
  if (number >= 999'500) return absl::StrFormat("%.3gM", number / 1e6);
  if (number >= 9'999.5) return absl::StrFormat("%.3gk", number / 1e3);
  return number >= 100 ? absl::StrFormat("%.0f", number) : absl::StrFormat("%.3g", number);
}

std::string FormatElapsed(Duration elapsed) {
  using std::chrono::round;
  const std::chrono::nanoseconds time = elapsed;
  if (time < std::chrono::seconds(1)) return FormatDuration(round<std::chrono::microseconds>(time));
  return FormatDuration(round<std::chrono::milliseconds>(time));
}

}  // namespace threadmill::service
