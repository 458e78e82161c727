// Taskflow's Executor.
#include <taskflow/taskflow.hpp>

#include "driver/driver.h"

namespace threadmill::benchmarks {
namespace {

class TaskflowPool {
 public:
  explicit TaskflowPool(int threads) : pool_(threads) {}

  void Execute(auto task) { pool_.silent_async(task); }
  void RoundTrip(TinyTask task) { pool_.async(task).get(); }

 private:
  tf::Executor pool_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  return threadmill::benchmarks::Drive<threadmill::benchmarks::TaskflowPool>(argc, argv);
}
