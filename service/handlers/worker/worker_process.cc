#include "service/handlers/worker/worker_process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/memory/memory.h"
#include "service/base/text.h"
#include "service/handlers/process/pipe.h"
#include "service/handlers/process/process_tree.h"

namespace threadmill::service {
namespace {

constexpr const char* kBlank = " \t\r\n";

// How long a launcher gets to follow its worker, and so to report the exit status.
constexpr std::chrono::seconds kLauncherDelay(1);
constexpr std::chrono::milliseconds kReopenInterval(50);

// Holding both ends lets the worker open its own in either order, without blocking.
absl::StatusOr<Fd> MakeFifo(const std::string& path) {
  if (mkfifo(path.c_str(), 0600) != 0) return SystemError(path);
  return Fd::Open(path, O_RDWR | O_NONBLOCK);
}

absl::Status Exited() { return absl::UnavailableError("exited"); }

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerProcess>> WorkerProcess::Start(const WorkerConfig& config,
                                                                    int index,
                                                                    const ServiceClock& clock) {
  ASSIGN_OR_RETURN(std::unique_ptr<ScratchFolder> folder, ScratchFolder::Create());
  ASSIGN_OR_RETURN(Fd requests, MakeFifo(folder->path() / "requests"));
  auto worker = absl::WrapUnique(new WorkerProcess(config, clock, std::move(requests)));
  worker->folder_ = std::move(folder);
  ProgramConfig launch = config.program;
  StringMap& environment = launch.environment;
  environment["THREADMILL_REQUESTS"] = worker->folder_->path() / "requests";
  environment["THREADMILL_REPLIES"] = worker->folder_->path() / "replies";
  environment["THREADMILL_CANCELS"] = worker->folder_->path();
  environment["THREADMILL_WORKER_INDEX"] = std::to_string(index);
  environment["THREADMILL_CONCURRENCY"] = std::to_string(config.concurrency);
  ASSIGN_OR_RETURN(worker->replies_, MakeFifo(environment["THREADMILL_REPLIES"]));
  ASSIGN_OR_RETURN(worker->dismissed_, EventFd::Create());
  ASSIGN_OR_RETURN(worker->wake_up_, EventFd::Create());
  ASSIGN_OR_RETURN(Pipe log, Pipe::FromChild());
  ASSIGN_OR_RETURN(const Fd nothing, Fd::Open("/dev/null", O_RDONLY));
  const std::array stdio = {nothing.get(), log.theirs.get(), log.theirs.get()};
  Sandbox* sandbox = nullptr;
  if (launch.sandbox) {
    ASSIGN_OR_RETURN(worker->sandbox_, Sandbox::Create(launch, worker->folder_->path()));
    sandbox = &*worker->sandbox_;
    sandbox->AllowProcSelf();
  }
  ASSIGN_OR_RETURN(worker->process_, Process::Start(launch, stdio, sandbox));
  worker->log_pipe_ = std::move(log.ours);
  worker->log_pipe_writer_ = std::move(log.theirs);
  return worker;
}

absl::Status WorkerProcess::AwaitReady(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { Wake(); });
  const Deadline deadline = clock_.After(config_.start_timeout);
  while (!stop.stop_requested() && clock_.Now() < deadline) {
    const bool exited = Transfer(clock_.BlockUntil(deadline), /*gathers=*/false, log_pipe_.get());
    ASSIGN_OR_RETURN(const std::optional<std::string_view> line, NextLine(kMiB));
    if (line) {
      RETURN_IF_ERROR(CheckNothingFollows());
      ASSIGN_OR_RETURN(handshake_, ParseHandshake(*line, config_.is_app));
      if (handshake_.takes_ahead) requests_.FrameLines();
      FindBehindLauncher();
      return absl::OkStatus();
    }
    if (exited) return Exited();
  }
  return absl::DeadlineExceededError(
      absl::StrCat(R"(did not write {"ready": true} to THREADMILL_REPLIES within start_timeout, )",
                   FormatDuration(config_.start_timeout)));
}

void WorkerProcess::CollectLogUntilDismissed() {
  CollectLogUntil({process_->exit_fd(), launched_exit_.get(), dismissed_.fd()}, kNever);
}

// The worker is the first in line that holds a FIFO for itself. One that has only the replies, as
// its standard output, is a passing command such as `echo`.
void WorkerProcess::FindBehindLauncher() {
  for (const pid_t pid : WithDescendants({process_->pid()})) {
    const std::vector<int> replies = DescriptorsOf(pid, replies_.get());
    if (replies.empty()) continue;
    if (std::ranges::max(replies) <= STDERR_FILENO && DescriptorsOf(pid, requests_.fd()).empty()) {
      continue;
    }
    if (pid == process_->pid()) return;
    launched_exit_ = Fd::From(syscall(SYS_pidfd_open, pid, 0), "pidfd_open").value_or(Fd());
    return;
  }
}

ExitStatus WorkerProcess::End(Duration grace) {
  if (exit_) return *exit_;
  requests_.Close();
  is_ending_ = true;
  const Deadline deadline = clock_.After(grace);
  const int launched = launched_exit_.get();
  const bool worker_exited = launched_exit_ && CollectLogUntil({launched, -1, -1}, deadline);
  const std::array child = {process_->exit_fd(), -1, -1};
  const bool child_exited = CollectLogUntil(child, deadline) ||
                            (worker_exited && CollectLogUntil(child, After(kLauncherDelay), true));
  exit_ = process_->End();
  if (worker_exited && !child_exited) exit_ = {.known = false};
  CollectLog();
  return *exit_;
}

ExitStatus WorkerProcess::Close(const absl::Status& fault) {
  if (absl::IsUnavailable(fault)) total_read_ = requests_.CountRead();
  return End(Duration::zero());
}

absl::Status WorkerProcess::PrepareForRequest() {
  const bool exited = Transfer(Deadline(), /*gathers=*/false, log_pipe_.get());
  if (!has_ids() && !CheckNothingFollows().ok()) {
    return Invalid("wrote to THREADMILL_REPLIES while it held no task");
  }
  return exited ? Exited() : absl::OkStatus();
}

void WorkerProcess::SendRequest(const Attempt& attempt) {
  Hold(attempt);
  requests_.AddLine([&](std::string& line) { AppendRequest(line, attempt); });
  requests_end_ = requests_.next_offset();
}

void WorkerProcess::SendBatch(std::span<const Attempt* const> attempts) {
  for (const Attempt* attempt : attempts) Hold(*attempt);
  requests_.AddLine([&](std::string& line) {
    const char* before = R"({"batch":[)";
    for (const Attempt* attempt : attempts)
      AppendRequest(line += std::exchange(before, ","), *attempt);
    line += "]}";
  });
}

void WorkerProcess::Hold(const Attempt& attempt) {
  const Lock lock(log_mutex_);
  if (held_.empty()) recent_from_ = printed_;
  held_[&attempt] = {requests_.next_offset()};
}

// A worker that takes requests ahead could not read a cancel line without reading those too.
void WorkerProcess::SendCancel(const Attempt& attempt) {
  if (handshake_.takes_ahead) {
    mknod((folder_->path() / attempt.task_id).c_str(), S_IFREG | 0600, 0);
    const Lock lock(log_mutex_);
    held_.at(&attempt).has_cancel_file = true;
  } else if (handshake_.wants_cancels) {
    requests_.AddLine([&](std::string& line) {
      absl::StrAppend(&line, R"({"cancel":")", attempt.task_id, "\"}");
    });
  }
}

void WorkerProcess::Release(const Attempt& attempt) {
  const Lock lock(log_mutex_);
  if (held_.extract(&attempt).mapped().has_cancel_file)
    unlink((folder_->path() / attempt.task_id).c_str());
}

std::int64_t WorkerProcess::TakeBack(const std::deque<const Attempt*>& attempts) {
  std::vector<std::uint64_t> offsets;
  offsets.reserve(attempts.size());
  const Lock lock(log_mutex_);
  for (const Attempt* attempt : attempts) offsets.push_back(held_.at(attempt).offset);
  return requests_.TakeBack(offsets);
}

bool WorkerProcess::MayHaveRead(const Attempt& attempt) const {
  const Lock lock(log_mutex_);
  return !total_read_ || held_.at(&attempt).offset < *total_read_;
}

bool WorkerProcess::Transfer(Deadline deadline, bool gathers, int log_fd) {
  const bool was_congested = is_congested();
  requests_.Flush();
  std::array fds = {Readable(process_->exit_fd()),
                    Readable(launched_exit_.get()),
                    Readable(wake_up_.fd()),
                    Readable(gathers ? -1 : replies_.get()),
                    Writable(requests_.unsent_size() == 0 ? -1 : requests_.fd()),
                    Readable(log_fd)};
  Poll(fds, was_congested && !is_congested() ? Deadline() : deadline);
  const bool exited = (fds[0].revents | fds[1].revents) != 0;
  if (fds[2].revents != 0) wake_up_.Clear();
  const bool has_news = exited || gathers || fds[3].revents != 0;
  if (has_news) Receive();
  // After the replies, so that all that was printed before one is in its task's log.
  if (has_news || fds[5].revents != 0) CollectLog();
  return exited;
}

absl::StatusOr<std::optional<WorkerMessage>> WorkerProcess::NextMessage(std::int64_t longest_line) {
  ASSIGN_OR_RETURN(const std::optional<std::string_view> line, NextLine(longest_line));
  if (!line) return std::nullopt;
  ASSIGN_OR_RETURN(WorkerMessage message, ParseLine(*line));
  if (has_ids()) {
    if (message.id.empty()) return Invalid("sent a line without its task's id: ", Quoted(*line));
  } else if (message.is_final && message.fault.ok()) {
    if (requests_.written() < requests_end_)
      return Invalid("replied before it had read the whole request");
    RETURN_IF_ERROR(CheckNothingFollows());
  }
  return message;
}

void WorkerProcess::Receive() {
  if (line_start_ > 0) received_ = received_.substr(line_start_);
  searched_ -= std::exchange(line_start_, 0);
  ReadSome(replies_.get(), [this](std::string_view bytes) { received_ += bytes; });
}

absl::StatusOr<std::optional<std::string_view>> WorkerProcess::NextLine(std::int64_t limit) {
  line_start_ = std::min(received_.find_first_not_of(kBlank, line_start_), received_.size());
  const std::size_t end = received_.find('\n', std::max(searched_, line_start_));
  searched_ = end == std::string::npos ? received_.size() : end + 1;
  if (end != std::string::npos) {
    const std::size_t start = std::exchange(line_start_, searched_);
    return std::string_view(received_).substr(start, end - start);
  }
  if (std::cmp_less_equal(received_.size() - line_start_, limit)) return std::nullopt;
  return absl::OutOfRangeError("sent a line without an end");
}

absl::Status WorkerProcess::CheckNothingFollows() const {
  if (received_.find_first_not_of(kBlank, line_start_) == std::string::npos)
    return absl::OkStatus();
  return Invalid("sent more than one line: ", Quoted(received_));
}

bool WorkerProcess::CollectLogUntil(std::array<int, 3> fds, Deadline deadline, bool in_real_time) {
  while (true) {
    std::array polled = {Readable(fds[0]), Readable(fds[1]), Readable(fds[2]),
                         Readable(log_pipe_.get())};
    const Deadline until = in_real_time ? deadline : clock_.BlockUntil(deadline);
    Poll(polled, is_ending_ ? std::min(until, After(kReopenInterval)) : until);
    // A worker that opens its requests only now blocks until they have a writer, and so would never
    // see their end.
    if (is_ending_)
      Fd::Open(folder_->path() / "requests", O_WRONLY | O_NONBLOCK | O_NOFOLLOW).IgnoreError();
    CollectLog();
    if ((polled[0].revents | polled[1].revents | polled[2].revents) != 0) return true;
    if ((in_real_time ? Clock::now() : clock_.Now()) >= deadline) return false;
  }
}

void WorkerProcess::CollectLog() {
  const Lock lock(log_mutex_);
  ReadSome(log_pipe_.get(), [this](std::string_view bytes)
                                ABSL_EXCLUSIVE_LOCKS_REQUIRED(log_mutex_) { AppendLog(bytes); });
}

void WorkerProcess::AppendLog(std::string_view bytes) {
  recent_log_.AppendLog(bytes);
  printed_ += std::ssize(bytes);
  if (held_.empty()) return;
  has_printed_for_task_ = true;
  const std::uint64_t read = handshake_.takes_ahead ? requests_.CountRead() : UINT64_MAX;
  std::vector<const Attempt*> begun;
  for (const auto& [attempt, request] : held_) {
    if (request.offset < read) begun.push_back(attempt);
  }
  const bool is_mixed = std::ranges::any_of(
      begun, [&begun](const Attempt* each) { return each->client != begun.front()->client; });
  for (const Attempt* attempt : begun) {
    if (!is_mixed || attempt->client.empty()) attempt->output.AppendLog(bytes);
  }
}

}  // namespace threadmill::service
