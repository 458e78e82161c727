// Child processes. Everything that starts, signals or reaps one is here.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "service/base/fd.h"
#include "service/config/config.h"
#include "service/handlers/process/sandbox.h"

namespace threadmill::service {

// Call first in `main`. Makes this process adopt its descendants when they are orphaned, raises its
// descriptor limit (children get the original), and has a broken pipe be an error, not a signal.
void PrepareToRunChildren();

// Keeps this process's environment and memory from its children, which run as the same user and
// could otherwise read both in /proc. Call it before any other thread starts.
void HideFromChildren();

// Says which system call that a `Process` needs is missing or forbidden here, if any is.
absl::Status CheckProcessSupport();

// Reaps adopted descendants that have ended, and never a `Process`. Call it on SIGCHLD.
void ReapOrphans();

struct ExitStatus {
  // "exited with code 3" or "was killed by signal 9 (KILL)".
  std::string ToString() const;

  bool known = true;  // Not for a worker whose launcher outlived it.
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
  // `sandbox` is set if, and only if, `program` is sandboxed.
  static absl::StatusOr<std::unique_ptr<Process>> Start(const ProgramConfig& program,
                                                        const std::array<int, 3>& stdio,
                                                        Sandbox* sandbox);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { End(); }

  // Readable once the child has exited.
  int exit_fd() const { return exit_fd_.get(); }

  // Does nothing after `End`, when the group's id may be someone else's.
  void SignalGroup(int signal) const;

  pid_t pid() const { return pid_; }

  // Once the child has exited: its descendants that still live, in its group or not.
  std::vector<pid_t> Survivors() const;

  // Kills the child and all its descendants, waits for them to be gone, and says how it ended.
  ExitStatus End();

 private:
  Process(pid_t pid, rlim_t mark) : pid_(pid), mark_(mark) {}

  // Its descendants that this process has adopted.
  std::vector<pid_t> Orphans() const;
  // Returns whether there were any.
  bool KillOrphans() const;

  const pid_t pid_;
  const rlim_t mark_;
  Fd exit_fd_;
  std::optional<ExitStatus> exit_;
};

}  // namespace threadmill::service
