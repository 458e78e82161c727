#include "service/cli/render/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "service/base/fd.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

constexpr const char* kEraseLine = "\x1b[K";  // From the cursor on.

// `text` goes as it is, so nothing in it may come from elsewhere unless made printable.
void DrawOn(int fd, std::string_view text) { WriteAll(fd, "the terminal", text).IgnoreError(); }

}  // namespace

bool CanDrawOn(int fd) {
  const char* type = std::getenv("TERM");
  return isatty(fd) != 0 && (type == nullptr || std::string_view(type) != "dumb");
}

TerminalSize SizeOf(int fd) {
  winsize size = {};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0 || size.ws_row == 0 || size.ws_col == 0) return {};
  return {.rows = size.ws_row, .columns = size.ws_col};
}

Screen::Screen() {
  if (termios mode = {}; tcgetattr(STDIN_FILENO, &mode) == 0) {
    saved_ = mode;
    mode.c_lflag &= ~(ICANON | ECHO);
    mode.c_cc[VMIN] = 1;
    mode.c_cc[VSUSP] = _POSIX_VDISABLE;  // Ctrl-Z would leave the shell on this screen.
    tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  }
  DrawOn(STDOUT_FILENO, "\x1b[?1049h\x1b[?25l\x1b[?7l");  // Other screen, no cursor, no wrapping.
}

Screen::~Screen() {
  DrawOn(STDOUT_FILENO, "\x1b[?7h\x1b[?25h\x1b[?1049l");
  if (saved_) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
}

void Screen::Show(const std::vector<std::string>& lines) {
  // From the top left, erasing each line before writing it, and then all below.
  const std::string text = absl::StrJoin(lines, absl::StrCat("\n", kEraseLine));
  DrawOn(STDOUT_FILENO, absl::StrCat("\x1b[H", kEraseLine, text, "\x1b[J"));
}

int Screen::keyboard() const { return saved_ ? STDIN_FILENO : -1; }

void ProgressBar::Draw(std::optional<double> fraction, const std::string& text) {
  constexpr int kWidestBar = 30;
  constexpr int kNarrowestBar = 5;
  // The last column stays empty, since a line that wraps cannot be erased.
  const int columns = SizeOf(STDERR_FILENO).columns - 1;
  const int width = std::min(kWidestBar, columns - static_cast<int>(text.size()) - 2);
  std::string line;
  if (fraction && width >= kNarrowestBar) {
    for (int cell = 1; cell <= width; ++cell) line += cell <= *fraction * width ? "█" : "░";
    line += "  ";
  }
  DrawOn(STDERR_FILENO, line + AsUtf8(text.substr(0, columns)) + kEraseLine + "\r");
  is_drawn_ = true;
}

void ProgressBar::Erase() {
  if (std::exchange(is_drawn_, false)) DrawOn(STDERR_FILENO, std::string("\r") + kEraseLine);
}

}  // namespace threadmill::service
