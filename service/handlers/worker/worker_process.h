// One warm worker: its process, its two FIFOs and its log.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/container/flat_hash_set.h"
#include "service/base/fd.h"
#include "service/base/mutex.h"
#include "service/base/poll.h"
#include "service/handlers/handler.h"
#include "service/handlers/process/process.h"
#include "service/handlers/process/scratch_folder.h"
#include "service/handlers/worker/protocol.h"

namespace threadmill::service {

// Two threads share it. Its *supervisor* calls `Start`, `AwaitReady`, `CollectLogUntilDismissed`
// and `End`, in that order. From `AwaitReady` until `End`, one borrower at a time may
// talk to it, and call `End` if that fails.
class WorkerProcess {
 public:
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(const ProgramConfig& program,
                                                              int index, const ServiceClock& clock);

  absl::Status AwaitReady(Duration timeout, const std::stop_token& stop);

  // Collects the log, so that the worker never blocks on it. Returns on `Dismiss` or
  // when the worker exits, and says whether it has.
  bool CollectLogUntilDismissed();
  void Dismiss() const { dismissed_.Set(); }

  // Sends end of file, waits `grace` for the worker to exit, and kills what is left. Safe to
  // repeat.
  ExitStatus End(Duration grace);

  // The rest is for its borrower.

  // An error means that it must not be given an attempt: it has exited (ABORTED) or, with
  // `must_be_silent`, has sent more than blank lines since its last reply.
  absl::Status PrepareForRequest(bool must_be_silent);

  // Adds a line to what `Exchange` sends.
  void Send(std::string_view line);
  // Where the next line will start, among all the bytes ever sent.
  std::uint64_t next_offset() const { return total_written_ + unsent_size(); }
  std::size_t unsent_size() const { return unsent_.size() - sent_; }
  // How many of those bytes it has taken from its FIFO.
  std::uint64_t read_size() const;

  // Writes what fits, waits for the worker, `wake_up` or `deadline`, and reads what has arrived.
  struct Events {
    bool exited;
    bool woken;
  };
  Events Exchange(Deadline deadline) { return Exchange(deadline, /*log_fd=*/-1); }
  const EventFd& wake_up() const { return wake_up_; }

  // The next whole line that is not blank, until the next `Exchange`. OUT_OF_RANGE if one has no
  // end.
  absl::StatusOr<std::optional<std::string_view>> NextLine(std::int64_t limit);
  // An error if more than blank lines follow the last.
  absl::Status CheckNothingFollows() const;

  // True the first time.
  bool NoteStrayLine() { return !std::exchange(has_strayed_, true); }

  const Handshake& handshake() const { return handshake_; }

  // What the worker prints goes to each of these logs.
  void AddLog(TaskOutput& log) ABSL_LOCKS_EXCLUDED(log_mutex_);
  void RemoveLog(TaskOutput& log) ABSL_LOCKS_EXCLUDED(log_mutex_);

  // What it has printed since it was last given an attempt while it held none.
  std::string recent_log() const { return recent_log_.ReadLog(recent_from_).bytes; }
  pid_t pid() const { return process_->pid(); }

 private:
  explicit WorkerProcess(const ServiceClock& clock) : clock_(clock) {}

  // With a `log_fd`, it also collects what an idle worker has printed, which is no task's.
  Events Exchange(Deadline deadline, int log_fd);
  void Receive();

  // Finds the worker's own process, if the child is only its launcher.
  void FindBehindLauncher();

  // Whether the child has exited, or the worker behind it.
  bool has_exited() const;

  // Waits for one of `fds` to be readable, or for `deadline`. Says whether one is.
  bool CollectLogUntil(std::array<int, 3> fds, Deadline deadline, bool in_real_time = false);
  void CollectLog() ABSL_EXCLUSIVE_LOCKS_REQUIRED(log_mutex_);

  const ServiceClock& clock_;
  std::unique_ptr<ScratchFolder> folder_;
  Fd requests_;
  Fd replies_;
  Fd log_pipe_;
  Fd log_pipe_writer_;  // Kept open, so that a worker that closes its own causes no end of file.
  EventFd dismissed_;
  EventFd wake_up_;
  Handshake handshake_;
  bool has_strayed_ = false;

  std::string unsent_;
  std::size_t sent_ = 0;  // Of `unsent_`.
  std::uint64_t total_written_ = 0;
  std::string received_;
  std::size_t line_start_ = 0;
  std::size_t searched_ = 0;  // No newline lies between `line_start_` and this.

  TaskOutput recent_log_;
  std::atomic<std::int64_t> recent_from_ = 0;
  Mutex log_mutex_;
  absl::flat_hash_set<TaskOutput*> logs_ ABSL_GUARDED_BY(log_mutex_);
  std::int64_t printed_ ABSL_GUARDED_BY(log_mutex_) = 0;
  std::unique_ptr<Process> process_;
  Fd launched_exit_;  // Readable once the worker behind a launcher has exited.
  std::optional<ExitStatus> exit_;
  std::atomic<bool> is_ending_ = false;  // A borrower may set it while the supervisor reads it.
};

}  // namespace threadmill::service
