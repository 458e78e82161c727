// oneTBB's task_arena.
#include <future>
#include <utility>

#include <tbb/global_control.h>
#include <tbb/task_arena.h>

#include "driver/driver.h"

namespace threadmill::benchmarks {
namespace {

class TbbPool {
 public:
  // The limit counts the main thread, which gets no slot in the arena.
  explicit TbbPool(int threads)
      : limit_(tbb::global_control::max_allowed_parallelism, threads + 1),
        arena_(threads, /*reserved_for_masters=*/0) {}

  void Execute(auto task) { arena_.enqueue(task); }

  // oneTBB has no future, and its own ways to wait run the task on the caller.
  void RoundTrip(TinyTask task) {
    std::promise<void> promise;
    std::future<void> done = promise.get_future();
    arena_.enqueue(Fulfil{task, std::move(promise)});
    done.get();
  }

 private:
  struct Fulfil {
    void operator()() const {
      task();
      promise.set_value();
    }

    TinyTask task;
    mutable std::promise<void> promise;  // `enqueue` calls its functor as const.
  };

  tbb::global_control limit_;
  tbb::task_arena arena_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  return threadmill::benchmarks::Drive<threadmill::benchmarks::TbbPool>(argc, argv);
}
