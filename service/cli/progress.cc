#include "service/cli/progress.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "service/base/units.h"
#include "service/cli/console.h"
#include "service/cli/terminal.h"

namespace threadmill::service {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Duration kDrawInterval = std::chrono::milliseconds(100);
constexpr int kWidestBar = 30;
constexpr int kNarrowestBar = 5;

std::string Bar(std::int64_t done, std::int64_t total, int width) {
  std::string bar;
  for (int cell = 0; cell < width; ++cell) bar += cell < done * width / total ? "█" : "░";
  return bar;
}

}  // namespace

Progress::Progress(bool quiet, bool reads_lines) : quiet_(quiet) {
  const bool is_typing = reads_lines && isatty(STDIN_FILENO) != 0;
  if (!quiet && !is_typing && CanDrawOn(STDERR_FILENO)) next_draw_ = After(kDrawInterval);
}

void Progress::Failed(const std::string& kind, const std::string& message) {
  ++failed_;
  ++failures_by_kind_[kind];
  Erase();
  Say(OneLine(message));
}

void Progress::Note(const std::string& message) {
  if (quiet_) return;
  Erase();
  Say(OneLine(message));
}

double Progress::Rate() const {
  return static_cast<double>(succeeded_ + failed_) / Seconds(Elapsed()).count();
}

void Progress::Draw(std::optional<std::int64_t> total) {
  if (Clock::now() < next_draw_) return;
  next_draw_ = After(kDrawInterval);
  const std::int64_t done = succeeded_ + failed_;
  const std::int64_t all = total ? std::max(*total, done) : 0;
  std::string text = all > 0 ? absl::StrCat(done, "/", all) : absl::StrCat(done, " done");
  if (failed_ > 0) absl::StrAppend(&text, "  ", failed_, " failed");
  if (done > 0) absl::StrAppend(&text, "  ", Rounded(Rate()), "/s");
  if (done > 0 && all > 0) {
    const Seconds left(std::ceil(static_cast<double>(all - done) / Rate()));
    absl::StrAppend(&text, "  ", FormatDuration(left), " left");
  }

  // The last column stays empty, since a line that wraps cannot be erased.
  const int columns = SizeOf(STDERR_FILENO).columns - 1;
  const int width = std::min(kWidestBar, columns - static_cast<int>(text.size()) - 2);
  text = all > 0 && width >= kNarrowestBar ? Bar(done, all, width) + "  " + text
                                           : text.substr(0, columns);
  DrawOn(STDERR_FILENO, text + kEraseLine + "\r");
  is_drawn_ = true;
}

void Progress::BeforeOutput() {
  if (is_drawn_ && isatty(STDOUT_FILENO) != 0) Erase();
}

void Progress::Erase() {
  if (is_drawn_) DrawOn(STDERR_FILENO, std::string("\r") + kEraseLine);
  is_drawn_ = false;
}

void Progress::Summarize(bool is_complete) {
  Erase();
  if (is_complete && failed_ == 0 && next_draw_ == kNever) return;
  std::string text = Count(succeeded_, "task") + " succeeded";
  if (failed_ > 0) {
    const std::string kinds = absl::StrJoin(failures_by_kind_, ", ", absl::PairFormatter(": "));
    absl::StrAppend(&text, " and ", failed_, " failed (", kinds, ")");
  }
  Say(OneLine(absl::StrCat(text, " in ", FormatElapsed(Elapsed()), ", ", Rounded(Rate()), "/s")));
}

}  // namespace threadmill::service
