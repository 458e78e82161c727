#include "service/handlers/process/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/memory/memory.h"
#include "service/base/mutex.h"
#include "service/base/scheduling.h"
#include "service/base/status.h"
#include "service/handlers/process/process_tree.h"

namespace threadmill::service {
namespace {

// A killed process ends at once unless it is stuck in the kernel, or belongs to another user.
constexpr std::chrono::seconds kLongestWaitForGroup(5);

std::optional<rlimit> original_file_limit;

// A number that a child and all its descendants carry as their RLIMIT_RSS, which Linux ignores. It
// tells whose an orphan is, after it has left its session and cleared its environment.
rlim_t NewMark() {
  static std::atomic<std::uint32_t> count = 0;
  return rlim_t{1} << 62 | static_cast<rlim_t>(getpid()) << 32 | ++count;
}

// Which children belong to a `Process`, which alone may take their exit status.
struct ChildProcesses {
  // Shared from before a child exists until it is listed, so that it is never taken for an orphan.
  std::shared_mutex spawning;
  Mutex mutex;
  std::multiset<pid_t> owned ABSL_GUARDED_BY(mutex);
};

ChildProcesses& AllChildren() {
  static auto* const kChildren = new ChildProcesses;
  return *kChildren;
}

// Some child that has ended and is not yet reaped, or 0.
pid_t PeekAtZombie() {
  siginfo_t info = {};
  waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT);
  return info.si_pid;
}

// The kernel's own form, since glibc's call refuses the two signals that it reserves. The handler
// comes first, and all zeros is SIG_DFL.
using SignalAction = std::array<std::uint64_t, 4>;

void ExchangeAction(int signal, const SignalAction* next, SignalAction* previous) {
  syscall(SYS_rt_sigaction, signal, next, previous, sizeof(std::uint64_t));
}

// The signals that this process ignores or handles. It sets them all before its first child.
const std::vector<int>& ChangedSignals() {
  static const auto* const kSignals = [] {
    auto* const signals = new std::vector<int>;
    for (int signal = 1; signal < NSIG; ++signal) {
      SignalAction action = {};
      ExchangeAction(signal, nullptr, &action);
      if (action[0] != 0) signals->push_back(signal);
    }
    return signals;
  }();
  return *kSignals;
}

// Everything the child needs, built beforehand: until `execve` it shares this process's memory, and
// may make system calls but not allocate or lock.
struct Launch {
  const ProgramConfig& program;
  std::array<int, 3> stdio;
  const Sandbox* sandbox;
  std::vector<char*> arguments = {};
  std::vector<char*> environment = {};
  const std::vector<int>& changed_signals = ChangedSignals();
  pid_t parent = getpid();
  rlim_t mark = NewMark();
  volatile int error = 0;
};

[[noreturn]] void BecomeChild(Launch& launch) {
  const ProgramConfig& program = launch.program;
  const SignalAction default_action = {};
  for (const int signal : launch.changed_signals) ExchangeAction(signal, &default_action, nullptr);
  ScheduleLike(launch.parent);
  const auto bytes = static_cast<rlim_t>(program.memory_limit);
  const rlimit memory = {bytes, bytes};
  const rlimit mark = {launch.mark, RLIM_INFINITY};
  setrlimit(RLIMIT_RSS, &mark);  // If it fails, the child is known by its group alone.
  sigset_t no_signals;
  sigemptyset(&no_signals);
  // The parent may have died before the death signal was set.
  if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == launch.parent &&
      dup2(launch.stdio[0], 0) >= 0 && dup2(launch.stdio[1], 1) >= 0 &&
      dup2(launch.stdio[2], 2) >= 0 && (!program.sandbox || launch.sandbox->Enter()) &&
      close_range(3, ~0U, 0) == 0 &&
      (program.working_dir.empty() || chdir(program.working_dir.c_str()) == 0) &&
      (!original_file_limit || setrlimit(RLIMIT_NOFILE, &*original_file_limit) == 0) &&
      (bytes == 0 || setrlimit(RLIMIT_DATA, &memory) == 0) &&
      sigprocmask(SIG_SETMASK, &no_signals, nullptr) == 0) {
    execve(program.path.c_str(), launch.arguments.data(), launch.environment.data());
  }
  launch.error = errno;
  _exit(127);
}

// `posix_spawn` can set neither a death signal nor a limit, and `fork` would copy the page tables
// and run gRPC's fork handlers. `vfork` returns only once the group exists.
[[gnu::noinline]] pid_t Spawn(Launch& launch) {
  sigset_t all_signals;
  sigset_t previous;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous);
  const pid_t pid = vfork();  // NOLINT(bugprone-unsafe-functions)
  if (pid == 0) BecomeChild(launch);
  if (pid < 0) launch.error = errno;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  return pid;
}

std::vector<char*> Pointers(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

void PrepareToRunChildren() {
  // With a standard descriptor closed, a pipe could get its number and be overwritten in the child.
  for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // If ignored, exit statuses would be thrown away.
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  rlimit files = {};
  if (!original_file_limit && getrlimit(RLIMIT_NOFILE, &files) == 0) {
    original_file_limit = files;
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

void HideFromChildren() {
  prctl(PR_SET_DUMPABLE, 0);
  // Root may read /proc all the same. It shows the memory in which the kernel put the variables.
  for (char** entry = environ; *entry != nullptr; ++entry) {
    char* const original = std::exchange(*entry, strdup(*entry));
    std::memset(original, 0, std::strlen(original));
  }
}

absl::Status CheckProcessSupport() {
  const auto missing = [](const char* call) {
    return absl::StrCat("command and worker handlers need ", call,
                        ", which Linux has from 5.9 on, ",
                        "and which a container's runtime and seccomp profile must allow");
  };
  if (close_range(~0U, ~0U, 0) != 0) return SystemError(missing("close_range"));
  return Fd::From(syscall(SYS_pidfd_open, getpid(), 0), missing("pidfd_open")).status();
}

void ReapOrphans() {
  ChildProcesses& children = AllChildren();
  const auto is_owned = [&children](pid_t pid) {
    const Lock lock(children.mutex);
    return children.owned.contains(pid);
  };
  // An owned zombie hides those behind it, until its `End` comes here again.
  for (pid_t pid = PeekAtZombie(); pid != 0 && !is_owned(pid); pid = PeekAtZombie()) {
    const std::unique_lock exclusive(children.spawning);
    if (!is_owned(pid)) waitpid(pid, nullptr, WNOHANG);
  }
}

std::string ExitStatus::ToString() const {
  if (!known) return "exited, though its launcher did not";
  if (!signalled) return absl::StrCat("exited with code ", code);
  const char* name = sigabbrev_np(code);
  return absl::StrCat("was killed by signal ", code, " (", name == nullptr ? "real-time" : name,
                      ")");
}

absl::StatusOr<std::unique_ptr<Process>> Process::Start(const ProgramConfig& program,
                                                        const std::array<int, 3>& stdio,
                                                        Sandbox* sandbox) {
  std::vector<std::string> arguments = program.arguments;
  std::vector<std::string> environment;
  environment.reserve(program.environment.size());
  for (const auto& [name, value] : program.environment) {
    environment.push_back(absl::StrCat(name, "=", value));
  }
  for (const char* name : {"HOME", "TMPDIR"}) {
    if (sandbox != nullptr && !program.environment.contains(name))
      environment.push_back(absl::StrCat(name, "=", sandbox->scratch_folder()));
  }
  Launch launch = {program, stdio, sandbox, Pointers(arguments), Pointers(environment)};

  std::unique_ptr<Process> process;
  {
    ChildProcesses& children = AllChildren();
    const std::shared_lock spawning(children.spawning);
    if (const pid_t pid = Spawn(launch); pid > 0) {
      process = absl::WrapUnique(new Process(pid, launch.mark));
      const Lock lock(children.mutex);
      children.owned.insert(pid);
    }
  }
  const std::string what = "cannot start " + arguments.front();
  // The program was there when the configuration was read, so the system's words would mislead.
  if (launch.error == ENOENT || launch.error == ENOEXEC) {
    return SystemError(what + " (check its #! line, which must not end in CRLF, and working_dir)",
                       launch.error);
  }
  if (launch.error == EACCES)
    return absl::UnknownError(WithSandboxNote(program, MessageOf(SystemError(what, EACCES))));
  if (launch.error != 0) return SystemError(what, launch.error);
  if (sandbox != nullptr) sandbox->OnEntered(process->pid_);
  ASSIGN_OR_RETURN(process->exit_fd_, Fd::From(syscall(SYS_pidfd_open, process->pid_, 0), what));
  return process;
}

void Process::SignalGroup(int signal) const {
  // Where `vfork` is only `fork`, as under a sanitizer, the child may have no group yet.
  if (!exit_ && kill(-pid_, signal) != 0) kill(pid_, signal);
}

std::vector<pid_t> Process::Orphans() const {
  std::vector<pid_t> orphans = AdoptedChildren();
  std::erase_if(orphans, [this](pid_t pid) {
    rlimit mark = {};
    prlimit(pid, RLIMIT_RSS, nullptr, &mark);
    return pid == pid_ || (mark.rlim_cur != mark_ && getpgid(pid) != pid_);
  });
  return orphans;
}

std::vector<pid_t> Process::Survivors() const {
  const std::shared_lock unreaped(AllChildren().spawning);
  std::vector<pid_t> pids = WithDescendants(Orphans());
  std::erase_if(pids, [](pid_t pid) { return StateLetter(pid) == 'Z'; });
  return pids;
}

bool Process::KillOrphans() const {
  const std::shared_lock unreaped(AllChildren().spawning);  // So that no id passes to another.
  const std::vector<pid_t> orphans = Orphans();
  for (const pid_t pid : orphans) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, WNOHANG);
  }
  return !orphans.empty();
}

ExitStatus Process::End() {
  if (exit_) return *exit_;
  SignalGroup(SIGKILL);  // The leader is not yet reaped, so the id is still this group's.
  siginfo_t info = {};
  TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &info, WEXITED));
  exit_ = {.signalled = info.si_code != CLD_EXITED, .code = info.si_status};
  {
    ChildProcesses& children = AllChildren();
    const Lock lock(children.mutex);
    children.owned.erase(children.owned.find(pid_));
  }
  const Deadline give_up = After(kLongestWaitForGroup);
  // A process that dies hands its children over, so the group is looked at first.
  for (ReapOrphans(); Clock::now() < give_up; ReapOrphans()) {
    const bool group_lives = kill(-pid_, 0) == 0;
    if (!KillOrphans() && !group_lives) break;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return *exit_;
}

}  // namespace threadmill::service
