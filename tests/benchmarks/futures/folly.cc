// folly's futures, with the faster of its pool's two semaphores.
#include <numeric>
#include <utility>
#include <vector>

#include <folly/executors/CPUThreadPoolExecutor.h>
#include <folly/futures/Future.h>

#include "futures/driver.h"

namespace threadmill::benchmarks {
namespace {

class FollyFutures {
 public:
  explicit FollyFutures(int threads)
      : pool_(std::pair<size_t, size_t>(threads, threads),
              folly::CPUThreadPoolExecutor::makeThrottledLifoSemQueue()) {}

  std::int64_t Chain() {
    folly::Promise<int> promise;
    return Run(promise, promise.getFuture());
  }

  std::int64_t ChainOnPool() {
    folly::Promise<int> promise;
    return Run(promise, promise.getSemiFuture().via(&pool_));
  }

  std::int64_t All() {
    std::vector<folly::Promise<int>> promises(kWidth);
    std::vector<folly::Future<int>> futures;
    futures.reserve(kWidth);
    for (folly::Promise<int>& promise : promises) futures.push_back(promise.getFuture());
    auto all = folly::collect(futures);
    for (folly::Promise<int>& promise : promises) promise.setValue(1);
    return Sum(std::move(all).get());
  }

  std::int64_t AllOnPool() {
    std::vector<folly::Future<int>> futures;
    futures.reserve(kWidth);
    for (int i = 0; i < kWidth; ++i) {
      // Without the executor, so that joining a result takes no second task.
      futures.push_back(folly::via(&pool_, [] { return 1; }).semi().toUnsafeFuture());
    }
    return Sum(folly::collect(futures).get());
  }

 private:
  static std::int64_t Run(folly::Promise<int>& promise, folly::Future<int> last) {
    for (int i = 0; i < kWidth; ++i) {
      last = std::move(last).thenValue([](int value) { return value + 1; });
    }
    promise.setValue(0);
    return std::move(last).get();
  }

  static std::int64_t Sum(const std::vector<int>& values) {
    return std::reduce(values.begin(), values.end());
  }

  folly::CPUThreadPoolExecutor pool_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  return threadmill::benchmarks::DriveFutures<threadmill::benchmarks::FollyFutures>(argc, argv);
}
