// `Predict` says what `Offer` then does.
#include <random>

#include "tests/executor/pool_fixture.h"

namespace threadmill::test {
namespace {

TEST(PredictTest, WhatItSaysIsWhatHappensInAnyPool) {
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const auto below = [&random](int bound) { return static_cast<int>(random() % bound); };
    Gate gate;
    const auto pool =
        Must(ThreadPoolExecutor::Create({.core_size = below(3),
                                         .max_size = 2 + below(2),
                                         .prestart = below(2) == 0,
                                         .queue_capacity = below(4) - 1,
                                         .growth = static_cast<Growth>(below(2)),
                                         .rejection = static_cast<RejectionPolicy>(below(5)),
                                         .adaptive = below(4) == 0}));
    for (int step = 0; step < 8; ++step) {
      if (below(8) == 0) pool->Reconfigure({.paused = below(2) == 0}).IgnoreError();
      if (below(30) == 0) pool->Shutdown();
      Task task = [&gate] { gate.Pass(); };
      const PoolStats before = pool->Stats();
      const Forecast forecast = pool->Predict(task);
      const Admission admission = pool->Offer(task);
      const PoolStats after = pool->Stats();
      EXPECT_EQ(forecast.status, admission.status);
      EXPECT_EQ(forecast.policy, admission.policy);
      EXPECT_EQ(forecast.is_full || before.run_state != RunState::kRunning,
                after.rejected_task_count > before.rejected_task_count);
      // A pool with limits may start a thread for the oldest task, to make room for this one.
      if (before.queue_depth == 0) {
        EXPECT_EQ(forecast.starts, after.active_count > before.active_count);
      }
    }
    gate.Open();
  }
}

}  // namespace
}  // namespace threadmill::test
