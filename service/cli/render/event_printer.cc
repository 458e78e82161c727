#include "service/cli/render/event_printer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "service/base/text.h"
#include "service/cli/render/console.h"

namespace threadmill::service {

namespace {

// Where the last character begins, if it lacks some of its bytes; otherwise the size.
std::size_t WholeCharacters(const std::string& text) {
  for (std::size_t back = 1; back <= std::min<std::size_t>(3, text.size()); ++back) {
    const int length = std::countl_one(static_cast<unsigned char>(text[text.size() - back]));
    if (length != 1) return std::cmp_greater(length, back) ? text.size() - back : text.size();
  }
  return text.size();
}

}  // namespace

EventPrinter::EventPrinter()
    : to_terminal_(isatty(STDOUT_FILENO) != 0), can_draw_(CanDrawOn(STDERR_FILENO)) {
  struct stat file = {};
  struct stat log = {};
  fstat(STDERR_FILENO, &log);
  // Others may be writing to a file that is appended to, or that also has the log.
  if (fstat(STDOUT_FILENO, &file) == 0 && S_ISREG(file.st_mode) && file.st_ino != log.st_ino &&
      (fcntl(STDOUT_FILENO, F_GETFL) & O_APPEND) == 0) {
    file_start_ = lseek(STDOUT_FILENO, 0, SEEK_CUR);
  }
}

absl::Status EventPrinter::Show(const v1::TaskEvent& event) {
  if (event.has_output()) RETURN_IF_ERROR(ShowOutput(event.output()));
  if (event.has_log()) ShowLog(event.log());
  if (event.has_progress()) progress_ = event.progress();
  if (event.task().has_progress()) progress_ = event.task().progress();
  if (progress_ && can_draw_ && !is_mid_line_ && (!bar_.is_drawn() || event.has_progress())) {
    bar_.Draw(progress_->fraction(), absl::StrFormat("%3.0f%%  %s", 100 * progress_->fraction(),
                                                     OneLine(Shortened(progress_->message(), 40))));
  }
  return absl::OkStatus();
}

absl::Status EventPrinter::ShowOutput(const v1::OutputChunk& chunk) {
  if (chunk.offset() < written_) RETURN_IF_ERROR(TakeBackOutput());
  written_ += std::ssize(chunk.data());
  if (!to_terminal_) return WriteOutput(chunk.data());
  std::string text = std::move(partial_character_) + chunk.data();
  partial_character_ = text.substr(WholeCharacters(text));
  text.resize(text.size() - partial_character_.size());
  if (text.empty()) return absl::OkStatus();
  bar_.Erase();
  is_mid_line_ = text.back() != '\n';
  return WriteOutput(Printable(text));
}

absl::Status EventPrinter::TakeBackOutput() {
  written_ = 0;
  partial_character_.clear();
  if (to_terminal_) {
    bar_.Erase();
    if (std::exchange(is_mid_line_, false)) RETURN_IF_ERROR(WriteOutput("\n"));
    Say("a new attempt starts the output again");
    return absl::OkStatus();
  }
  if (!file_start_) {
    return absl::DataLossError(
        "a new attempt starts the output again, but the last one's has been passed on; "
        "send the output to a file, with >");
  }
  if (ftruncate(STDOUT_FILENO, *file_start_) != 0) return SystemError("standard output");
  lseek(STDOUT_FILENO, *file_start_, SEEK_SET);
  return absl::OkStatus();
}

// What a program overwrites after a CR, such as its own progress bar, is left out.
void EventPrinter::ShowLog(const std::string& bytes) {
  std::vector<std::string> lines = absl::StrSplit(partial_log_ + bytes, '\n');
  for (std::string& line : lines) {
    if (line.size() > 1) line.erase(0, line.rfind('\r', line.size() - 2) + 1);
  }
  if (std::ssize(lines.back()) > kMiB) lines.emplace_back();
  partial_log_ = std::move(lines.back());
  lines.pop_back();
  for (const std::string& line : lines) {
    bar_.Erase();
    PrintLog(line + "\n");
  }
}

absl::Status EventPrinter::Close(bool succeeded) {
  bar_.Erase();
  if (is_mid_line_ || !partial_character_.empty()) {
    RETURN_IF_ERROR(WriteOutput(Printable(partial_character_) + "\n"));
  }
  if (!partial_log_.empty()) ShowLog("\n");
  return succeeded || !file_start_ || written_ == 0 ? absl::OkStatus() : TakeBackOutput();
}

}  // namespace threadmill::service
