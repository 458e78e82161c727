// Drawing on a terminal.
#pragma once

#include <termios.h>

#include <optional>
#include <string>
#include <vector>

namespace threadmill::service {

struct TerminalSize {
  int rows = 24;
  int columns = 80;
};

// Whether it is a terminal that obeys escape sequences.
bool CanDrawOn(int fd);
TerminalSize SizeOf(int fd);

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

// A line on standard error, which each `Draw` replaces.
class ProgressBar {
 public:
  // A bar, if there is a `fraction` and room for it, and then `text`, which must be printable.
  void Draw(std::optional<double> fraction, const std::string& text);
  void Erase();
  bool is_drawn() const { return is_drawn_; }

 private:
  bool is_drawn_ = false;
};

}  // namespace threadmill::service
