// spawn THREADS: each thread starts /bin/true and waits for it, again and again.
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <string>
#include <thread>
#include <vector>

#include "driver/protocol.h"

namespace threadmill::benchmarks {
namespace {

void SpawnWhileAnyLeft(std::atomic<std::int64_t>& left) {
  std::string path = "/bin/true";
  const std::array<char*, 2> arguments = {path.data(), nullptr};
  while (left-- > 0) {
    pid_t pid = 0;
    int status = 0;
    if (posix_spawn(&pid, path.c_str(), nullptr, nullptr, arguments.data(), &arguments[1]) != 0 ||
        waitpid(pid, &status, 0) != pid || status != 0) {
      Fail("cannot run /bin/true");
    }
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
  benchmarks::Serve(
      [&](std::int64_t count) { return benchmarks::Round(std::stoi(argv[1]), count); });
}
