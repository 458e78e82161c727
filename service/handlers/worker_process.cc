#include "service/handlers/worker_process.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "absl/memory/memory.h"
#include "service/base/text.h"
#include "service/handlers/pipe.h"
#include "service/handlers/worker_protocol.h"

namespace threadmill::service {
namespace {

constexpr const char* kBlank = " \t\r\n";

// Holding both ends lets the worker open its own in either order, without blocking.
absl::StatusOr<Fd> MakeFifo(const std::string& path) {
  if (mkfifo(path.c_str(), 0600) != 0) return SystemError(path);
  return Fd::Open(path, O_RDWR | O_NONBLOCK);
}

absl::Status Exited() { return absl::UnavailableError("exited"); }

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
    const bool exited = CollectLogUntil(replies_.get(), dismissed_.fd(), deadline);
    ASSIGN_OR_RETURN(const std::optional<std::string> line, ReadLine(kMiB));
    if (line) return ParseHandshake(*line);
    if (exited) return Exited();
  }
  return absl::DeadlineExceededError(
      absl::StrCat(R"(did not write {"ready": true} to THREADMILL_REPLIES within start_timeout, )",
                   FormatDuration(timeout)));
}

bool WorkerProcess::CollectLogUntilDismissed(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { Dismiss(); });
  return CollectLogUntil(dismissed_.fd(), -1, kNever);
}

ExitStatus WorkerProcess::End(Duration grace) {
  requests_ = {};
  CollectLogUntil(-1, -1, clock_.After(grace));
  const ExitStatus exit = process_->End();
  const Lock lock(log_mutex_);
  CollectLog();
  return exit;
}

absl::StatusOr<AttemptResult> WorkerProcess::Exchange(const Attempt& attempt) {
  const std::string request = EncodeRequest(attempt.task_id, attempt.payload, attempt.params);
  std::string_view unsent = request;
  const std::stop_callback on_stop(attempt.stop, [this] { attempt_stopped_.Set(); });
  for (GracePeriod grace(attempt); !grace.over(); grace.Begin()) {
    if (!unsent.empty()) WriteSome(requests_.get(), unsent);
    std::array fds = {Readable(process_->exit_fd()), Readable(attempt_stopped_.fd()),
                      Readable(replies_.get()), Writable(unsent.empty() ? -1 : requests_.get())};
    Poll(fds, grace.block_until());
    if (fds[1].revents != 0) attempt_stopped_.Clear();
    ASSIGN_OR_RETURN(const std::optional<std::string> line,
                     ReadLine(LongestReply(attempt.output_limit)));
    if (line && !unsent.empty()) return Invalid("replied before it had read the whole request");
    if (line) return ParseReply(*line);
    if (fds[0].revents != 0) return Exited();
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
  std::array fds = {Readable(process_->exit_fd()), Readable(replies_.get())};
  Poll(fds, Deadline());
  bool spoke = false;
  if (fds[1].revents != 0) {
    ReadSome(replies_.get(), [&spoke](std::string_view bytes) {
      spoke |= bytes.find_first_not_of(kBlank) != std::string_view::npos;
    });
  }
  if (spoke) return Invalid("wrote to THREADMILL_REPLIES while it held no task");
  return fds[0].revents != 0 ? Exited() : absl::OkStatus();
}

bool WorkerProcess::CollectLogUntil(int fd, int other_fd, Deadline deadline) {
  while (true) {
    std::array fds = {Readable(process_->exit_fd()), Readable(fd), Readable(other_fd),
                      Readable(log_pipe_.get())};
    Poll(fds, clock_.BlockUntil(deadline));
    const Lock lock(log_mutex_);
    CollectLog();
    if (fds[0].revents != 0) return true;
    if (fds[1].revents != 0 || fds[2].revents != 0 || clock_.Now() >= deadline) return false;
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
