// Drawing on a terminal.
#pragma once

#include <termios.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace threadmill::service {

inline constexpr const char* kEraseLine = "\x1b[K";  // From the cursor on.

struct TerminalSize {
  int rows = 24;
  int columns = 80;
};

// Whether it is a terminal that obeys escape sequences.
bool CanDrawOn(int fd);
TerminalSize SizeOf(int fd);
// `text` goes as it is, so nothing in it may come from elsewhere unless made printable.
void DrawOn(int fd, std::string_view text);

// The whole of standard output's terminal, with keys read as they are pressed. The destructor
// brings back what was there.
class Screen {
 public:
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  // What does not fit to the right is cut off.
  static void Show(const std::vector<std::string>& lines);
  // -1 if there is no keyboard.
  int keyboard() const;

 private:
  std::optional<termios> saved_;
};

// Draws a line on standard error that the next replaces: a bar, if there is a `fraction` and room
// for it, and then `text`, which must be printable.
void DrawBar(std::optional<double> fraction, const std::string& text);
void EraseBar();

}  // namespace threadmill::service
