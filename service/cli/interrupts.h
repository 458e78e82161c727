// Tidying up before a signal ends the program.
#pragma once

#include <array>
#include <csignal>
#include <initializer_list>

#include "service/base/poll.h"

namespace threadmill::service {

// Blocks these signals, and returns a non-blocking `signalfd` for them. Threads made later inherit
// the mask, so the signals arrive through the descriptor alone.
absl::StatusOr<Fd> CatchSignals(std::initializer_list<int> numbers);

// While it lives, the signals that would end the process are only noted, and interrupt system
// calls. Its destructor then ends the process by that signal, so that a shell sees the true cause.
// At most one may exist.
class Interrupts {
 public:
  // A signal sets `wake_up`.
  explicit Interrupts(const EventFd& wake_up);
  Interrupts(const Interrupts&) = delete;
  Interrupts& operator=(const Interrupts&) = delete;
  ~Interrupts();

  // The signal that arrived, or 0.
  static int Caught();
  static void Die(int signal);

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE};
  std::array<struct sigaction, kSignals.size()> previous_ = {};
};

}  // namespace threadmill::service
