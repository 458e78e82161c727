// The channel to one local worker: its process, its two FIFOs and its log.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "service/base/fd.h"
#include "service/base/mutex.h"
#include "service/base/poll.h"
#include "service/handlers/process/process.h"
#include "service/handlers/process/scratch_folder.h"
#include "service/handlers/worker/protocol.h"
#include "service/handlers/worker/request_pipe.h"

namespace threadmill::service {

// Two threads share it. Its supervisor calls `Start`, `AwaitReady`, `CollectLogUntilDismissed` and
// `End`, in that order. From `AwaitReady` until `End`, one borrower at a time may talk to it.
//
// An error completes "the worker ...". UNAVAILABLE means that it has exited, and OUT_OF_RANGE that
// a line is too long.
class WorkerProcess final : public WorkerChannel {
 public:
  static absl::StatusOr<std::unique_ptr<WorkerProcess>> Start(const WorkerConfig& config, int index,
                                                              const ServiceClock& clock);

  absl::Status AwaitReady(const std::stop_token& stop);
  const Handshake& handshake() const { return handshake_; }

  // Collects the log, so that the worker never blocks on it, until `Dismiss` or the worker's exit.
  void CollectLogUntilDismissed();
  void Dismiss() const { dismissed_.Set(); }

  // Sends end of file, waits `grace` for the worker to exit, and kills what is left. Safe to
  // repeat.
  ExitStatus End(Duration grace);

  // What it has printed since it was last given an attempt while it held none.
  std::string recent_log() const { return recent_log_.ReadLog(recent_from_).bytes; }
  // From now on `sink` gets all that it prints, for as long as the caller keeps `sink`.
  void CopyLogTo(const std::shared_ptr<LogSink>& sink) { recent_log_.CopyLogTo(sink); }
  pid_t pid() const { return process_->pid(); }

  // The rest is for its borrower. An error means that it must not be given an attempt.
  absl::Status PrepareForRequest();
  // Writes what fits, waits for the worker, `Wake` or `deadline`, and reads what has arrived.
  // Returns whether the worker has exited. While it `gathers`, no reply ends the wait.
  bool Transfer(Deadline deadline, bool gathers = false) {
    return Transfer(deadline, gathers, /*log_fd=*/-1);
  }
  // The next among those that have arrived.
  absl::StatusOr<std::optional<WorkerMessage>> NextMessage(std::int64_t longest_line);
  // Kills the worker, because of `fault`.
  ExitStatus Close(const absl::Status& fault);

  bool Serves(const Attempt& attempt) const override { return !handshake_.Lacks(attempt.handler); }
  // What the worker prints goes to the log of each attempt that it may have begun and that has not
  // been released. While those belong to several clients, it goes only to the operator's own.
  void SendRequest(const Attempt& attempt) override;
  void SendBatch(std::span<const Attempt* const> attempts) override;
  void SendCancel(const Attempt& attempt) override;
  void Release(const Attempt& attempt) override;
  bool has_ids() const override { return config_.needs_ids() || handshake_.takes_ahead; }
  // Only with one attempt at a time is it known whose log a print belongs to.
  bool takes_ahead() const override { return handshake_.takes_ahead && !has_printed_for_task_; }
  std::int64_t TakeBack(const std::deque<const Attempt*>& attempts) override;
  bool is_congested() const override { return requests_.unsent_size() >= kMiB; }
  bool MayHaveRead(const Attempt& attempt) const override;
  void Wake() override { wake_up_.Set(); }

 private:
  struct HeldRequest {
    std::uint64_t offset;  // Of its line.
    bool has_cancel_file = false;
  };

  WorkerProcess(const WorkerConfig& config, const ServiceClock& clock, Fd requests)
      : config_(config), clock_(clock), requests_(std::move(requests)) {}

  // For an attempt in the next line.
  void Hold(const Attempt& attempt);
  // With a `log_fd`, it also collects what an idle worker has printed, which is no task's.
  bool Transfer(Deadline deadline, bool gathers, int log_fd);
  void Receive();
  // The next whole line that is not blank. It is valid until `Receive`.
  absl::StatusOr<std::optional<std::string_view>> NextLine(std::int64_t limit);
  // An error if more than blank lines follow the last.
  absl::Status CheckNothingFollows() const;

  // Finds the worker's own process, if the child is only its launcher.
  void FindBehindLauncher();

  // Waits for one of `fds` to be readable, or for `deadline`. Says whether one is.
  bool CollectLogUntil(std::array<int, 3> fds, Deadline deadline, bool in_real_time = false);
  void CollectLog() ABSL_LOCKS_EXCLUDED(log_mutex_);
  void AppendLog(std::string_view bytes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(log_mutex_);

  const WorkerConfig& config_;
  const ServiceClock& clock_;
  std::unique_ptr<ScratchFolder> folder_;
  std::optional<Sandbox> sandbox_;
  RequestPipe requests_;
  Fd replies_;
  Fd log_pipe_;
  Fd log_pipe_writer_;  // Kept open, so that a worker that closes its own causes no end of file.
  EventFd dismissed_;
  EventFd wake_up_;
  Handshake handshake_;

  std::uint64_t requests_end_ = 0;           // The offset after the last request.
  std::optional<std::uint64_t> total_read_;  // By a worker that has exited.
  std::string received_;
  std::size_t line_start_ = 0;
  std::size_t searched_ = 0;  // No newline lies between `line_start_` and this.

  TaskOutput recent_log_;
  std::atomic<std::int64_t> recent_from_ = 0;
  mutable Mutex log_mutex_;
  absl::flat_hash_map<const Attempt*, HeldRequest> held_ ABSL_GUARDED_BY(log_mutex_);
  std::int64_t printed_ ABSL_GUARDED_BY(log_mutex_) = 0;
  std::atomic<bool> has_printed_for_task_ = false;
  std::unique_ptr<Process> process_;
  Fd launched_exit_;  // Readable once the worker behind a launcher has exited.
  std::optional<ExitStatus> exit_;
  std::atomic<bool> is_ending_ = false;  // A borrower may set it while the supervisor reads it.
};

}  // namespace threadmill::service
