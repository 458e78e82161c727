#include <memory>

#include "loops/driver.h"
#include "threadmill/executors.h"
#include "threadmill/parallel_for.h"

namespace threadmill::benchmarks {
namespace {

class ThreadmillLoops {
 public:
  explicit ThreadmillLoops(int threads) : pool_(NewFixedThreadPool(threads).value()) {}

  void For(std::int64_t size, auto body) { ParallelFor(*pool_, 0, size, body); }

 private:
  const std::unique_ptr<ThreadPoolExecutor> pool_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  return threadmill::benchmarks::DriveLoops<threadmill::benchmarks::ThreadmillLoops>(argc, argv);
}
