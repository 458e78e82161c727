// One warm worker: its process, its two FIFOs and its log.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "service/base/fd.h"
#include "service/base/mutex.h"
#include "service/base/poll.h"
#include "service/handlers/handler.h"
#include "service/handlers/process.h"
#include "service/handlers/scratch_folder.h"

namespace threadmill::service {

// Two threads share it. Its *supervisor* calls `Start`, `AwaitReady`, `CollectLogUntilDismissed`
// and `End`, in that order. From `AwaitReady` until `End`, one attempt at a time may call
// `Exchange`, and `End` if that fails.
class WorkerProcess {
 public:
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(const ProgramConfig& program,
                                                              const ServiceClock& clock);

  absl::Status AwaitReady(Duration timeout, const std::stop_token& stop);

  // Collects the log, so that the worker never blocks on it. Returns on `Dismiss`, on `stop`, or
  // when the worker exits, and says whether it has.
  bool CollectLogUntilDismissed(const std::stop_token& stop);
  void Dismiss() const { dismissed_.Set(); }

  // Sends end of file, waits `grace` for the worker to exit, and kills what is left. Safe to
  // repeat.
  ExitStatus End(Duration grace);

  // An error means that the worker is of no further use: UNAVAILABLE if it exited, ABORTED if it
  // did so before it read any of the request, CANCELLED if it outlasted its grace period,
  // OUT_OF_RANGE if its reply has no end, and otherwise what was garbled.
  absl::StatusOr<AttemptResult> Exchange(const Attempt& attempt);

  // Drops what it has sent since its last reply. An error if that was more than blank lines, or if
  // it has exited (ABORTED): it must then not be given an attempt.
  absl::Status PrepareForRequest();

  // Sends what the worker prints from now on to `log`; if null, to `own_log`.
  void RedirectLog(LogTail* log) ABSL_LOCKS_EXCLUDED(log_mutex_);
  // What it printed while it held no attempt.
  const LogTail& own_log() const { return own_log_; }

 private:
  explicit WorkerProcess(const ServiceClock& clock) : clock_(clock) {}

  // Reads what has arrived, and returns a line once there is a whole one that is not blank.
  absl::StatusOr<std::optional<std::string>> ReadLine(std::int64_t limit);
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
  EventFd attempt_stopped_;
  std::string partial_line_;
  LogTail own_log_;
  Mutex log_mutex_;
  LogTail* log_ ABSL_GUARDED_BY(log_mutex_) = &own_log_;
  std::unique_ptr<Process> process_;
  Fd launched_exit_;  // Readable once the worker behind a launcher has exited.
  std::optional<ExitStatus> exit_;
};

}  // namespace threadmill::service
