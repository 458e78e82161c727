// Plays the steps of a transcript (see README.md) on our pool.
#pragma once

#include <atomic>
#include <deque>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>

#include "tests/support/waiting.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::test {

class Player {
 public:
  explicit Player(Growth growth) : growth_(growth) {}

  // Carries out one step, waits for the pool to come to rest, and describes both as the JDK's side
  // does. Throws if the step makes no sense.
  std::string Play(const std::string& step);

 private:
  struct Job {
    std::atomic<char> fate = 'w';
    Gate release;
    bool throwing = false;
    Ticket ticket;
    std::optional<Future<void>> future;
  };

  std::string Apply(const std::string& verb, std::istream& arguments);
  void Create(std::istream& arguments);
  std::string Submit(const std::string& verb, int priority);
  std::string ShutdownNow();
  std::string Fates() const;
  std::string DescribeAtRest() const;

  const Growth growth_;
  std::deque<Job> jobs_;
  std::unique_ptr<ThreadPoolExecutor> pool_;
};

}  // namespace threadmill::test
