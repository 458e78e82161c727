// Threadmill as every benchmark configures it.
#pragma once

#include <memory>
#include <utility>

#include "absl/status/status.h"
#include "driver/protocol.h"
#include "driver/tally.h"
#include "threadmill/thread_pool_executor.h"

namespace threadmill::benchmarks {

class ThreadmillPool {
 public:
  explicit ThreadmillPool(int threads) {
    auto pool = ThreadPoolExecutor::Create(
        {.core_size = threads, .prestart = true, .queue_capacity = kUnbounded});
    Check(pool.status());
    pool_ = *std::move(pool);
  }

  void Execute(auto task) { Check(pool_->Execute(std::move(task))); }
  void RoundTrip(TinyTask task) { Check(pool_->Submit(task).Get()); }

  void Pause() { pool_->Pause(); }
  void Resume() { pool_->Resume(); }

 private:
  static void Check(const absl::Status& status) {
    if (!status.ok()) Fail(status.ToString());
  }

  std::unique_ptr<ThreadPoolExecutor> pool_;
};

}  // namespace threadmill::benchmarks
