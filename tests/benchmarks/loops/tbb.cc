// oneTBB's parallel_for, with its default partitioner.
#include <tbb/blocked_range.h>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>

#include "loops/driver.h"

namespace threadmill::benchmarks {
namespace {

class TbbLoops {
 public:
  explicit TbbLoops(int threads) : limit_(tbb::global_control::max_allowed_parallelism, threads) {}

  void For(std::int64_t size, auto body) {
    using Range = tbb::blocked_range<std::int64_t>;
    tbb::parallel_for(Range(0, size), [&](const Range& range) {
      for (std::int64_t index = range.begin(); index != range.end(); ++index) body(index);
    });
  }

 private:
  tbb::global_control limit_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  return threadmill::benchmarks::DriveLoops<threadmill::benchmarks::TbbLoops>(argc, argv);
}
