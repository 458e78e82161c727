// `threadmill work`, whose main thread turns signals into calls of its workers.
#include <sys/signalfd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <limits>
#include <list>

#include "service/base/grpc_log.h"
#include "service/base/log.h"
#include "service/base/poll.h"
#include "service/cli/interrupts.h"
#include "service/cli/work/worker.h"
#include "service/handlers/process/process.h"
#include "service/handlers/process/process_tree.h"
#include "service/handlers/process/scratch_folder.h"
#include "threadmill/thread.h"

namespace threadmill::service {
namespace work {
namespace {

// Why a TLS handshake failed is in gRPC's log alone, which repeats it at each dial.
void LogForGrpc(bool /*is_error*/, const std::string& message) {
  static std::atomic<std::size_t> last = 0;
  const std::size_t hash = std::hash<std::string>()(message);
  if (last.exchange(hash) != hash) Log(Level::kWarning, "gRPC", {{"error", message}});
}

// The workers of one process, each on a thread of its own. If one fails, the others drain.
class WorkerGroup {
 public:
  explicit WorkerGroup(const EventFd& changed) : changed_(changed) {}

  void Start(const Options& options, ServiceClock& clock, Spool& spool) {
    for (int index = 0; index < options.processes; ++index) {
      Worker& worker = workers_.emplace_back(options, index, clock, spool);
      absl::StatusOr<Thread> thread =
          Thread::Start("worker", [this, &worker] { OnEnd(worker.Run()); });
      if (!thread.ok()) return OnEnd(thread.status());
      threads_.push_back(*std::move(thread));
    }
  }

  // Returns the first error, once every worker has ended.
  absl::Status Supervise(const Fd& signals) {
    while (ended_ < std::ssize(workers_)) {
      if (!error().ok()) Drain();
      std::array fds = {Readable(signals.get()), Readable(changed_.fd())};
      Poll(fds, kNever);
      changed_.Clear();
      signalfd_siginfo signal = {};
      while (read(signals.get(), &signal, sizeof(signal)) > 0) OnSignal(signal.ssi_signo);
    }
    if (error().ok() && stop_signals_ > 1)
      return absl::AbortedError("a second signal killed the tasks");
    return error();
  }

 private:
  void OnSignal(std::uint32_t number) {
    if (number == SIGCHLD) return ReapOrphans();
    if (++stop_signals_ == 1) {
      Drain();
      return Log(Level::kInfo, "draining");
    }
    for (Worker& worker : workers_) worker.Abort();
    for (const pid_t pid : WithDescendants({getpid()})) {
      if (pid != getpid()) kill(pid, SIGKILL);
    }
  }

  void Drain() {
    for (Worker& worker : workers_) worker.Drain();
  }

  void OnEnd(const absl::Status& end) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    error_.Update(end);
    ++ended_;
    changed_.Set();
  }

  absl::Status error() const ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    return error_;
  }

  const EventFd& changed_;
  int stop_signals_ = 0;
  std::atomic<int> ended_ = 0;
  mutable Mutex mutex_;
  absl::Status error_ ABSL_GUARDED_BY(mutex_);
  std::list<Worker> workers_;
  std::list<Thread> threads_;  // Last, so that they are joined first.
};

absl::Status RunWorkers(const Options& options) {
  RETURN_IF_ERROR(CheckProcessSupport());
  ASSIGN_OR_RETURN(const Fd signals, CatchSignals({SIGTERM, SIGINT, SIGCHLD}));
  RETURN_IF_ERROR(StartLogThread());
  DivertGrpcLog<LogForGrpc>();
  ScratchFolder::RemoveAbandoned();
  ASSIGN_OR_RETURN(const auto clock, ServiceClock::Create("timers"));
  ASSIGN_OR_RETURN(const auto spool, Spool::Create());
  // The server limits each payload and output, and the slots limit their number.
  const char* const folder = std::getenv("TMPDIR");
  spool->Configure(folder == nullptr || *folder == '\0' ? "/tmp" : folder,
                   std::numeric_limits<std::int64_t>::max());
  ASSIGN_OR_RETURN(const EventFd changed, EventFd::Create());
  WorkerGroup workers(changed);
  workers.Start(options, *clock, *spool);
  return workers.Supervise(signals);
}

}  // namespace
}  // namespace work

Exit RunWork(const WorkFlags& flags, const ClientFlags& access) {
  HideFromChildren();
  ASSIGN_OR_RETURN(const work::Options options, work::Options::Read(flags, access));
  PrepareToRunChildren();
  const absl::Status end = work::RunWorkers(options);
  FlushLog();
  if (end.ok()) return kExitSuccess;
  Say(MessageOf(end));
  return kExitTaskFailed;
}

}  // namespace threadmill::service
