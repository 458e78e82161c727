#include "service/cli/interrupts.h"

#include <sys/signalfd.h>

#include <atomic>

namespace threadmill::service {
namespace {

std::atomic<int> caught = 0;
std::atomic<const EventFd*> signal_event = nullptr;

void Note(int signal) {
  const int error = errno;
  caught = signal;
  signal_event.load()->Set();
  errno = error;
}

}  // namespace

absl::StatusOr<Fd> CatchSignals(std::initializer_list<int> numbers) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : numbers) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Fd::From(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "signalfd");
}

Interrupts::Interrupts(const EventFd& wake_up) {
  signal_event = &wake_up;
  struct sigaction note = {};
  note.sa_handler = Note;
  for (std::size_t i = 0; i < kSignals.size(); ++i) {
    sigaction(kSignals[i], nullptr, &previous_[i]);
    // Whoever ignored it, as nohup does, meant that to last.
    if (previous_[i].sa_handler != SIG_IGN) sigaction(kSignals[i], &note, nullptr);
  }
}

Interrupts::~Interrupts() {
  for (std::size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &previous_[i], nullptr);
  if (caught != 0) Die(caught);
}

int Interrupts::Caught() { return caught; }

void Interrupts::Die(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace threadmill::service
