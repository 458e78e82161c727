#include "service/cli/console.h"

#include <unistd.h>

#include <array>
#include <csignal>

#include "absl/strings/str_replace.h"
#include "service/base/poll.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/cli/interrupts.h"

namespace threadmill::service {
namespace {

std::string AsLines(std::string_view bytes) {
  std::string text = Printable(absl::StrReplaceAll(std::string(bytes), {{"\r\n", "\n"}}));
  if (!text.empty() && !text.ends_with('\n')) text += '\n';
  return text;
}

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

}  // namespace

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

}  // namespace threadmill::service
