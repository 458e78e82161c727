// spawn THREADS: each thread runs /bin/true again and again, with the three pipes that a command
// task has. It writes a payload to the first, reads the others to their ends, and waits.
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "driver/protocol.h"

namespace threadmill::benchmarks {
namespace {

constexpr std::size_t kPayloadSize = 64;

struct Pipe {
  int read_end;
  int write_end;
};

Pipe MakePipe() {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) Fail("cannot make a pipe");
  return {ends[0], ends[1]};
}

// Closes `stdio` once the child has it.
pid_t Spawn(const std::array<int, 3>& stdio) {
  std::string path = "/bin/true";
  const std::array<char*, 2> arguments = {path.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int fd = 0; fd < 3; ++fd) posix_spawn_file_actions_adddup2(&actions, stdio[fd], fd);
  pid_t pid = 0;
  if (posix_spawn(&pid, path.c_str(), &actions, nullptr, arguments.data(), &arguments[1]) != 0) {
    Fail("cannot start /bin/true");
  }
  posix_spawn_file_actions_destroy(&actions);
  for (const int fd : stdio) close(fd);
  return pid;
}

// Reads both until they end, and closes them.
void Drain(int out, int err) {
  std::array<pollfd, 2> pipes = {{{out, POLLIN, 0}, {err, POLLIN, 0}}};
  std::array<char, 4096> buffer;
  while (pipes[0].fd >= 0 || pipes[1].fd >= 0) {
    if (poll(pipes.data(), pipes.size(), -1) < 0) Fail("cannot poll the pipes");
    for (pollfd& each : pipes) {
      if (each.revents == 0 || read(each.fd, buffer.data(), buffer.size()) > 0) continue;
      close(each.fd);
      each.fd = -1;
    }
  }
}

void SpawnWhileAnyLeft(std::atomic<std::int64_t>& left) {
  const std::string payload(kPayloadSize, 'x');
  while (left-- > 0) {
    const Pipe in = MakePipe();
    const Pipe out = MakePipe();
    const Pipe err = MakePipe();
    const pid_t pid = Spawn({in.read_end, out.write_end, err.write_end});
    // The child may have gone without reading.
    if (write(in.write_end, payload.data(), payload.size()) < 0 && errno != EPIPE) {
      Fail("cannot write the payload");
    }
    close(in.write_end);
    Drain(out.read_end, err.read_end);
    int status = 0;
    if (waitpid(pid, &status, 0) != pid || status != 0) Fail("/bin/true failed");
  }
}

Figures Round(int thread_count, std::int64_t count) {
  const Clock::time_point start = Clock::now();
  std::atomic<std::int64_t> left = count;
  std::vector<std::jthread> threads(thread_count);
  for (std::jthread& thread : threads) thread = std::jthread(SpawnWhileAnyLeft, std::ref(left));
  threads.clear();
  return {{"seconds", SecondsSince(start)}};
}

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  namespace benchmarks = threadmill::benchmarks;
  if (argc != 2) benchmarks::Fail("usage: spawn THREADS");
  std::signal(SIGPIPE, SIG_IGN);
  benchmarks::Serve(
      [&](std::int64_t count) { return benchmarks::Round(std::stoi(argv[1]), count); });
}
