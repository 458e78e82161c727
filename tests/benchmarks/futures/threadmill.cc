#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "futures/driver.h"
#include "threadmill/executors.h"
#include "threadmill/promise.h"
#include "threadmill/when_all.h"

namespace threadmill::benchmarks {
namespace {

class ThreadmillFutures {
 public:
  explicit ThreadmillFutures(int threads) : pool_(NewFixedThreadPool(threads).value()) {}

  std::int64_t Chain() {
    return Run([](Future<int> last) { return std::move(last).Then(kAddOne); });
  }

  std::int64_t ChainOnPool() {
    return Run([this](Future<int> last) { return std::move(last).Then(*pool_, kAddOne); });
  }

  std::int64_t All() {
    const std::vector<Promise<int>> promises(kWidth);
    std::vector<Future<int>> futures;
    futures.reserve(kWidth);
    for (const Promise<int>& promise : promises) futures.push_back(promise.future());
    const Future<std::vector<int>> all = WhenAll(std::move(futures));
    for (const Promise<int>& promise : promises) promise.SetValue(1);
    return Sum(all);
  }

  std::int64_t AllOnPool() {
    std::vector<Future<int>> futures;
    futures.reserve(kWidth);
    for (int i = 0; i < kWidth; ++i) futures.push_back(pool_->Submit([] { return 1; }));
    return Sum(WhenAll(std::move(futures)));
  }

 private:
  static constexpr auto kAddOne = [](int value) { return value + 1; };

  static std::int64_t Run(auto add_stage) {
    const Promise<int> promise;
    Future<int> last = promise.future();
    for (int i = 0; i < kWidth; ++i) last = add_stage(std::move(last));
    promise.SetValue(0);
    return last.Get().value();
  }

  static std::int64_t Sum(const Future<std::vector<int>>& all) {
    const std::vector<int> values = all.Take().value();
    return std::reduce(values.begin(), values.end());
  }

  const std::unique_ptr<ThreadPoolExecutor> pool_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  return threadmill::benchmarks::DriveFutures<threadmill::benchmarks::ThreadmillFutures>(argc,
                                                                                         argv);
}
