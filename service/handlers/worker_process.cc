#include "service/handlers/worker_process.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>

#include "absl/memory/memory.h"
#include "service/base/text.h"
#include "service/handlers/pipe.h"
#include "service/handlers/process_tree.h"
#include "service/handlers/worker_protocol.h"

namespace threadmill::service {
namespace {

constexpr const char* kBlank = " \t\r\n";

// How long a launcher gets to follow its worker, and so to report the exit status.
constexpr std::chrono::seconds kLauncherDelay(1);

// Holding both ends lets the worker open its own in either order, without blocking.
absl::StatusOr<Fd> MakeFifo(const std::string& path) {
  if (mkfifo(path.c_str(), 0600) != 0) return SystemError(path);
  return Fd::Open(path, O_RDWR | O_NONBLOCK);
}

absl::Status Exited(bool with_task) {
  return {with_task ? absl::StatusCode::kUnavailable : absl::StatusCode::kAborted, "exited"};
}

bool IsReadable(int fd) {
  std::array fds = {Readable(fd)};
  Poll(fds, Deadline());
  return fds[0].revents != 0;
}

std::size_t UnreadBytes(int pipe) {
  int count = 0;
  ioctl(pipe, FIONREAD, &count);
  return count;
}

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(const ProgramConfig& program,
                                                                    const ServiceClock& clock) {
  auto worker = absl::WrapUnique(new WorkerProcess(clock));
  ASSIGN_OR_RETURN(worker->folder_, ScratchFolder::Create());
  ProgramConfig launch = program;
  StringMap& environment = launch.environment;
  environment["THREADMILL_REQUESTS"] = worker->folder_->path() / "requests";
  environment["THREADMILL_REPLIES"] = worker->folder_->path() / "replies";
  ASSIGN_OR_RETURN(worker->requests_, MakeFifo(environment["THREADMILL_REQUESTS"]));
  ASSIGN_OR_RETURN(worker->replies_, MakeFifo(environment["THREADMILL_REPLIES"]));
  ASSIGN_OR_RETURN(worker->dismissed_, EventFd::Create());
  ASSIGN_OR_RETURN(worker->attempt_stopped_, EventFd::Create());
  ASSIGN_OR_RETURN(Pipe log, Pipe::FromChild());
  ASSIGN_OR_RETURN(const Fd nothing, Fd::Open("/dev/null", O_RDONLY));
  const std::array stdio = {nothing.get(), log.theirs.get(), log.theirs.get()};
  ASSIGN_OR_RETURN(worker->process_, Process::Start(launch, stdio));
  worker->log_pipe_ = std::move(log.ours);
  worker->log_pipe_writer_ = std::move(log.theirs);
  return worker;
}

absl::Status WorkerProcess::AwaitReady(Duration timeout, const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { Dismiss(); });
  const Deadline deadline = clock_.After(timeout);
  while (!stop.stop_requested() && clock_.Now() < deadline) {
    CollectLogUntil({process_->exit_fd(), replies_.get(), dismissed_.fd()}, deadline);
    const bool exited = has_exited();
    ASSIGN_OR_RETURN(const std::optional<std::string> line, ReadLine(kMiB));
    if (line) {
      FindBehindLauncher();
      return ParseHandshake(*line);
    }
    if (exited) return Exited(false);
  }
  return absl::DeadlineExceededError(
      absl::StrCat(R"(did not write {"ready": true} to THREADMILL_REPLIES within start_timeout, )",
                   FormatDuration(timeout)));
}

bool WorkerProcess::CollectLogUntilDismissed(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { Dismiss(); });
  CollectLogUntil({process_->exit_fd(), launched_exit_.get(), dismissed_.fd()}, kNever);
  return has_exited();
}

// The worker is the first in line that holds a FIFO for itself. One that has only the replies, as
// its standard output, is a passing command such as `echo`.
void WorkerProcess::FindBehindLauncher() {
  for (const pid_t pid : WithDescendants({process_->pid()})) {
    const std::vector<int> replies = DescriptorsOf(pid, FileId::Of(replies_.get()));
    if (replies.empty()) continue;
    if (std::ranges::max(replies) <= STDERR_FILENO &&
        DescriptorsOf(pid, FileId::Of(requests_.get())).empty()) {
      continue;
    }
    if (pid == process_->pid()) return;
    launched_exit_ = Fd::From(syscall(SYS_pidfd_open, pid, 0), "pidfd_open").value_or(Fd());
    return;
  }
}

bool WorkerProcess::has_exited() const {
  return IsReadable(process_->exit_fd()) || (launched_exit_ && IsReadable(launched_exit_.get()));
}

ExitStatus WorkerProcess::End(Duration grace) {
  if (exit_) return *exit_;
  requests_ = {};
  const Deadline deadline = clock_.After(grace);
  const int launched = launched_exit_.get();
  const bool worker_exited = launched_exit_ && CollectLogUntil({launched, -1, -1}, deadline);
  const std::array child = {process_->exit_fd(), -1, -1};
  const bool child_exited = CollectLogUntil(child, deadline) ||
                            (worker_exited && CollectLogUntil(child, After(kLauncherDelay), true));
  exit_ = process_->End();
  if (worker_exited && !child_exited) exit_ = {.known = false};
  const Lock lock(log_mutex_);
  CollectLog();
  return *exit_;
}

absl::StatusOr<AttemptResult> WorkerProcess::Exchange(const Attempt& attempt) {
  const std::string request = EncodeRequest(attempt.task_id, attempt.payload, attempt.params);
  std::string_view unsent = request;
  const std::stop_callback on_stop(attempt.stop, [this] { attempt_stopped_.Set(); });
  for (GracePeriod grace(attempt); !grace.over(); grace.Begin()) {
    if (!unsent.empty()) WriteSome(requests_.get(), unsent);
    std::array fds = {Readable(process_->exit_fd()), Readable(attempt_stopped_.fd()),
                      Readable(replies_.get()), Writable(unsent.empty() ? -1 : requests_.get()),
                      Readable(launched_exit_.get())};
    Poll(fds, grace.block_until());
    if (fds[1].revents != 0) attempt_stopped_.Clear();
    ASSIGN_OR_RETURN(const std::optional<std::string> line,
                     ReadLine(LongestReply(attempt.output_limit)));
    if (line && !unsent.empty()) return Invalid("replied before it had read the whole request");
    if (line) return ParseReply(*line);
    if (fds[0].revents != 0 || fds[4].revents != 0) {
      return Exited(UnreadBytes(requests_.get()) + unsent.size() < request.size());
    }
  }
  return absl::CancelledError("did not answer within kill_grace");
}

absl::StatusOr<std::optional<std::string>> WorkerProcess::ReadLine(std::int64_t limit) {
  const std::size_t searched = partial_line_.size();
  ReadSome(replies_.get(), [this](std::string_view bytes) { partial_line_ += bytes; });
  if (searched == 0) partial_line_.erase(0, partial_line_.find_first_not_of(kBlank));
  const std::size_t end = partial_line_.find('\n', searched);
  if (end == std::string::npos) {
    if (std::ssize(partial_line_) > limit)
      return absl::OutOfRangeError("sent a line without an end");
    return std::nullopt;
  }
  // Otherwise the second line would be taken for the next task's reply.
  if (partial_line_.find_first_not_of(kBlank, end) != std::string::npos) {
    return Invalid("sent more than one line: ", Quoted(partial_line_));
  }
  partial_line_.resize(end);
  return std::exchange(partial_line_, {});
}

absl::Status WorkerProcess::PrepareForRequest() {
  std::array fds = {Readable(process_->exit_fd()), Readable(replies_.get()),
                    Readable(launched_exit_.get())};
  Poll(fds, Deadline());
  bool spoke = false;
  if (fds[1].revents != 0) {
    ReadSome(replies_.get(), [&spoke](std::string_view bytes) {
      spoke |= bytes.find_first_not_of(kBlank) != std::string_view::npos;
    });
  }
  if (spoke) return Invalid("wrote to THREADMILL_REPLIES while it held no task");
  return fds[0].revents != 0 || fds[2].revents != 0 ? Exited(false) : absl::OkStatus();
}

bool WorkerProcess::CollectLogUntil(std::array<int, 3> fds, Deadline deadline, bool in_real_time) {
  while (true) {
    std::array polled = {Readable(fds[0]), Readable(fds[1]), Readable(fds[2]),
                         Readable(log_pipe_.get())};
    Poll(polled, in_real_time ? deadline : clock_.BlockUntil(deadline));
    const Lock lock(log_mutex_);
    CollectLog();
    if ((polled[0].revents | polled[1].revents | polled[2].revents) != 0) return true;
    if ((in_real_time ? Clock::now() : clock_.Now()) >= deadline) return false;
  }
}

void WorkerProcess::CollectLog() {
  ReadSome(log_pipe_.get(), [log = log_](std::string_view bytes) { log->Append(bytes); });
}

void WorkerProcess::RedirectLog(LogTail* log) {
  const Lock lock(log_mutex_);
  CollectLog();
  log_ = log == nullptr ? &own_log_ : log;
}

}  // namespace threadmill::service
