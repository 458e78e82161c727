// folly's CPUThreadPoolExecutor, over either of its semaphores.
#include <memory>
#include <string>
#include <utility>

#include <folly/executors/CPUThreadPoolExecutor.h>
#include <folly/futures/Future.h>

#include "driver/driver.h"

namespace threadmill::benchmarks {
namespace {

using Pool = folly::CPUThreadPoolExecutor;

std::unique_ptr<folly::BlockingQueue<Pool::CPUTask>> MakeQueue(const std::string& variant) {
  if (variant == "lifo") return Pool::makeLifoSemQueue();
  if (variant == "throttled") return Pool::makeThrottledLifoSemQueue();
  Fail("the variant must be lifo or throttled");
}

class FollyPool {
 public:
  // With equal bounds no thread times out, and `add` need not see whether to start one.
  FollyPool(int threads, const std::string& variant)
      : pool_(std::pair<size_t, size_t>(threads, threads), MakeQueue(variant)) {}

  void Execute(auto task) { pool_.add(task); }
  void RoundTrip(TinyTask task) { folly::via(&pool_, task).get(); }

 private:
  Pool pool_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  return threadmill::benchmarks::Drive<threadmill::benchmarks::FollyPool>(argc, argv);
}
