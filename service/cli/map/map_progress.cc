#include "service/cli/map/map_progress.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "service/base/units.h"
#include "service/cli/render/console.h"

namespace threadmill::service {
namespace {

using FractionalSeconds = std::chrono::duration<double>;

constexpr Duration kDrawInterval = std::chrono::milliseconds(100);

}  // namespace

MapProgress::MapProgress(bool quiet, bool reads_lines) : quiet_(quiet) {
  const bool is_typing = reads_lines && isatty(STDIN_FILENO) != 0;
  if (!quiet && !is_typing && CanDrawOn(STDERR_FILENO)) next_draw_ = After(kDrawInterval);
}

void MapProgress::Failed(const std::string& kind, const std::string& message) {
  ++failed_;
  ++failures_by_kind_[kind];
  Erase();
  Say(OneLine(message));
}

void MapProgress::ShowLog(const std::string& log) {
  if (quiet_ || log.empty()) return;
  Erase();
  PrintLog(log);
}

void MapProgress::Note(const std::string& message) {
  if (quiet_) return;
  Erase();
  Say(OneLine(message));
}

double MapProgress::Rate() const {
  return static_cast<double>(succeeded_ + failed_) / FractionalSeconds(Elapsed()).count();
}

void MapProgress::Draw(std::optional<std::int64_t> total) {
  if (Clock::now() < next_draw_) return;
  next_draw_ = After(kDrawInterval);
  const std::int64_t done = succeeded_ + failed_;
  const std::int64_t all = total ? std::max(*total, done) : 0;
  std::string text = all > 0 ? absl::StrCat(done, "/", all) : absl::StrCat(done, " done");
  if (failed_ > 0) absl::StrAppend(&text, "  ", failed_, " failed");
  if (done > 0) absl::StrAppend(&text, "  ", Rounded(Rate()), "/s");
  if (done > 0 && all > 0) {
    const FractionalSeconds left(std::ceil(static_cast<double>(all - done) / Rate()));
    absl::StrAppend(&text, "  ", FormatDuration(left), " left");
  }

  bar_.Draw(
      all > 0 ? std::optional(static_cast<double>(done) / static_cast<double>(all)) : std::nullopt,
      text);
}

void MapProgress::BeforeOutput() {
  if (bar_.is_drawn() && isatty(STDOUT_FILENO) != 0) Erase();
}

void MapProgress::Summarize(bool is_complete) {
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
