// Child processes. Everything that starts, signals or reaps one is here.
#pragma once

#include <sys/types.h>

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "service/base/fd.h"
#include "service/config/config.h"

namespace threadmill::service {

// Call first in `main`. Makes this process adopt its descendants when they are orphaned, raises its
// descriptor limit (children get the original), and has a broken pipe be an error, not a signal.
void PrepareToRunChildren();

// Reaps adopted descendants that have ended, and never a `Process`. Call it on SIGCHLD.
void ReapOrphans();

struct ExitStatus {
  // "exited with code 3" or "was killed by signal 9 (KILL)".
  std::string ToString() const;

  bool signalled = false;
  int code = 0;  // Or the signal's number.
};

// A child that leads a new session and process group. It starts with only its three standard
// descriptors and with every signal at its default.
//
// The kernel kills it when the *thread* that started it ends, which is how it dies with a server
// that is killed outright. So that thread must outlive it. Not thread-safe, but for `exit_fd`.
class Process {
 public:
  static absl::StatusOr<std::unique_ptr<Process>> Start(const ProgramConfig& program,
                                                        const std::array<int, 3>& stdio);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { End(); }

  // Readable once the child has exited.
  int exit_fd() const { return exit_fd_.get(); }

  // Does nothing after `End`, when the group's id may be someone else's.
  void SignalGroup(int signal) const;

  // Kills whatever is left of the group, waits for it to be gone, and says how the child ended.
  ExitStatus End();

 private:
  explicit Process(pid_t pid) : pid_(pid) {}

  const pid_t pid_;
  Fd exit_fd_;
  std::optional<ExitStatus> exit_;
};

}  // namespace threadmill::service
