// Asio's thread_pool.
#include <asio/post.hpp>
#include <asio/thread_pool.hpp>
#include <asio/use_future.hpp>

#include "driver/driver.h"

namespace threadmill::benchmarks {
namespace {

class AsioPool {
 public:
  explicit AsioPool(int threads) : pool_(threads) {}

  void Execute(auto task) { asio::post(pool_, task); }
  void RoundTrip(TinyTask task) { asio::post(pool_, asio::use_future(task)).get(); }

 private:
  asio::thread_pool pool_;
};

}  // namespace
}  // namespace threadmill::benchmarks

int main(int argc, char** argv) {
  return threadmill::benchmarks::Drive<threadmill::benchmarks::AsioPool>(argc, argv);
}
