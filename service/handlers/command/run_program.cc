#include "service/handlers/command/run_program.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <memory>

#include "service/base/poll.h"
#include "service/base/status.h"
#include "service/handlers/command/progress_reader.h"
#include "service/handlers/process/pipe.h"
#include "service/handlers/process/process.h"

namespace threadmill::service {

namespace {

// After the program's exit, the log may stay open this long, and the output at least this long.
constexpr std::chrono::seconds kLinger(1);
constexpr std::chrono::milliseconds kSurvivorCheckInterval(10);
// How much of a failed program's output goes to its log.
constexpr std::int64_t kLoggedOutputSize = 4 * kKiB;

class ProgramRun {
 public:
  ProgramRun(const CommandConfig& command, const RE2& progress, const Attempt& attempt,
             Sandbox* sandbox)
      : command_(command),
        attempt_(attempt),
        sandbox_(sandbox),
        input_(command.input_file.empty() ? attempt.payload : "") {
    if (!command.progress_pattern.empty()) progress_.emplace(progress);
  }

  absl::StatusOr<AttemptResult> Run() {
    RETURN_IF_ERROR(Start());
    const std::stop_callback on_stop(attempt_.stop, [this] { stop_event_.Set(); });
    while (!must_end() && !Exchange(process_->exit_fd(), grace_.block_until())) {
    }
    const bool is_cut = !AwaitOutput();
    AwaitSurvivors();
    const ExitStatus exit = process_->End();
    Collect();

    if (overflow_) return Failed(*overflow_);
    const std::string& name = command_.program.arguments.front();
    if (exit.signalled || exit.code != 0) {
      return Fail({.reason = exit.signalled ? FailureReason::kSignal : FailureReason::kExitCode,
                   .message = absl::StrCat(name, " ", exit.ToString()),
                   .code = exit.code});
    }
    if (is_cut) {
      return Fail({FailureReason::kOutputIncomplete,
                   name + " exited, but a process that it started still had its output open "
                          "after kill_grace; wait for that process or, if it is a daemon, start it "
                          "with >/dev/null 2>&1"});
    }
    return AttemptResult();
  }

 private:
  bool must_end() const { return grace_.over() || overflow_; }

  absl::Status Start() {
    ASSIGN_OR_RETURN(Pipe in, Pipe::ToChild());
    ASSIGN_OR_RETURN(Pipe out, Pipe::FromChild());
    ASSIGN_OR_RETURN(Pipe err, Pipe::FromChild());
    ASSIGN_OR_RETURN(stop_event_, EventFd::Create());
    if (command_.input_file.empty() && attempt_.payload_file != nullptr) {
      ASSIGN_OR_RETURN(in.theirs, attempt_.payload_file->Reopen());
      if (sandbox_ != nullptr) RETURN_IF_ERROR(sandbox_->AllowReading(in.theirs));
      fcntl(out.ours.get(), F_SETPIPE_SZ, kMiB);  // Fewer switches between the two processes.
    }
    const std::array stdio = {
        in.theirs.get(), (command_.output_file.empty() ? out : err).theirs.get(), err.theirs.get()};
    ASSIGN_OR_RETURN(process_, Process::Start(command_.program, stdio, sandbox_));
    in_ = std::move(in.ours);
    out_ = std::move(out.ours);
    err_ = std::move(err.ours);
    return absl::OkStatus();
  }

  // Writes, waits and reads once. Returns whether `fd` is readable.
  bool Exchange(int fd, Deadline deadline) {
    if (in_ && (!WriteSome(in_.get(), input_) || input_.empty())) in_ = {};
    if (grace_.Begin()) {
      process_->SignalGroup(SIGTERM);
      process_->SignalGroup(SIGCONT);  // A stopped process would not see it.
      return false;
    }
    std::array fds = {Readable(fd), Writable(in_.get()), Readable(out_.get()), Readable(err_.get()),
                      Readable(grace_.begun() ? -1 : stop_event_.fd())};
    Poll(fds, deadline);
    Collect();
    return fds[0].revents != 0;
  }

  void Collect() {
    const auto write = [this](std::string_view bytes) {
      if (!overflow_) overflow_ = attempt_.Write(bytes);
    };
    if (out_ && !ReadSome(out_.get(), write)) out_ = {};
    const auto log = [this](std::string_view bytes) {
      attempt_.output.AppendLog(bytes);
      last_logged_ = bytes.back();
      std::optional<Progress> progress = progress_ ? progress_->Read(bytes) : std::nullopt;
      if (progress) attempt_.output.SetProgress(*std::move(progress));
    };
    if (err_ && !ReadSome(err_.get(), log)) err_ = {};
  }

  // After the program's exit, a filter such as `tee` or a background job may still write. Returns
  // false if the output stays open past `kill_grace`. An open log alone fails nothing.
  bool AwaitOutput() {
    const ServiceClock& clock = attempt_.clock;
    const Fd& output = command_.output_file.empty() ? out_ : err_;
    const Deadline log_end = clock.After(kLinger);
    const Deadline output_end = std::max(log_end, clock.After(attempt_.kill_grace));
    while ((out_ || err_) && !must_end() && !attempt_.stop.stop_requested()) {
      const Deadline end = output ? output_end : log_end;
      const bool is_over = clock.Now() >= end;
      Exchange(-1, clock.BlockUntil(end));
      if (!is_over) continue;
      Collect();  // A pipe shows its end only to the read after its last bytes.
      return !output;
    }
    return true;
  }

  // After a stop, the real program behind a wrapper is owed its grace period.
  void AwaitSurvivors() {
    while (attempt_.stop.stop_requested() && !must_end() && !process_->Survivors().empty()) {
      Exchange(-1, After(kSurvivorCheckInterval));
    }
  }

  // Many programs print their last error to standard output.
  AttemptResult Fail(Failure failure) const {
    TaskOutput& output = attempt_.output;
    const OutputExtent extent = output.extent();
    if (last_logged_ && extent.size > 0) {
      output.AppendLog(absl::StrCat(last_logged_ == '\n' ? "" : "\n", kOutputHeading));
    }
    const std::int64_t start = std::max<std::int64_t>(extent.size - kLoggedOutputSize, 0);
    output.AppendLog(output.Read(extent.attempt, start, kLoggedOutputSize).value_or(""));
    return Failed(std::move(failure));
  }

  const CommandConfig& command_;
  const Attempt& attempt_;
  Sandbox* const sandbox_;
  std::string_view input_;
  GracePeriod grace_{attempt_};
  EventFd stop_event_;
  Fd in_;
  Fd out_;
  Fd err_;
  std::optional<Failure> overflow_;
  std::optional<ProgressReader> progress_;
  std::optional<char> last_logged_;
  std::unique_ptr<Process> process_;
};

}  // namespace

absl::StatusOr<AttemptResult> RunProgram(const CommandConfig& command, const RE2& progress,
                                         const Attempt& attempt, Sandbox* sandbox) {
  return ProgramRun(command, progress, attempt, sandbox).Run();
}

}  // namespace threadmill::service
