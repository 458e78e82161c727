// The verdict on a new task, and that it is what then happens.
#include "tests/service/verdict_scenario.h"

namespace threadmill::service {
namespace {

using VerdictCause = Verdict::Cause;

TEST(JudgeTest, AFullPoolsPolicyDecides) {
  const PoolConfig config;
  const auto judge = [&](RejectionPolicy policy, bool is_breaker_open, bool has_caller_thread) {
    return Judge({.config = config,
                  .queue = {absl::ResourceExhaustedError("pool is full"), policy},
                  .is_breaker_open = is_breaker_open,
                  .has_caller_thread = has_caller_thread});
  };
  EXPECT_EQ(judge(RejectionPolicy::kBlock, false, true).cause, VerdictCause::kBlocked);
  EXPECT_EQ(judge(RejectionPolicy::kDiscard, false, true).kind(), Verdict::Kind::kFails);
  EXPECT_EQ(judge(RejectionPolicy::kCallerRuns, false, true).kind(), Verdict::Kind::kStarts);
  EXPECT_STREQ(judge(RejectionPolicy::kCallerRuns, true, true).reason(), "POOL_FULL");
  EXPECT_EQ(judge(RejectionPolicy::kCallerRuns, false, false).message(),
            "Pool is full, and at its caller_runs_limit.");
}

TEST(JudgeTest, ABrokenWorkerFailsALocalTaskAndLeavesASharedOneQueued) {
  PoolConfig config;
  AdmissionState state = {
      .config = config, .queue = {.starts = true}, .readiness = Readiness::kBroken};
  EXPECT_EQ(Judge(state).cause, VerdictCause::kBrokenWorker);
  config.durable = config.shared = true;
  EXPECT_EQ(Judge(state).cause, VerdictCause::kNoWorker);
}

TEST(JudgeTest, AnOpenBreakerLetsATaskStartOnlyAsItsProbe) {
  const PoolConfig config;
  AdmissionState state = {.config = config, .queue = {.starts = true}, .is_breaker_open = true};
  EXPECT_STREQ(Judge(state).reason(), "BREAKER");
  state.is_probe_due = true;
  EXPECT_EQ(Judge(state).kind(), Verdict::Kind::kStarts);
}

TEST(VerdictProperties, WhatALocalPoolStatesIsWhatHappens) {
  std::set<std::string> seen;
  for (unsigned seed = 1; seed <= 150 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    VerdictScenario(seed, /*postgres_url=*/"").Play(seen);
  }
  EXPECT_THAT(seen, testing::IsSupersetOf(
                        {"starts ", "queued BUSY", "queued PAUSED", "queued RATE",
                         "queued MAX_RUNNING", "queued BREAKER", "queued RETRY_AFTER",
                         "refused POOL_FULL", "refused KEY_FULL", "refused QUEUE_DELAY",
                         "refused PENDING_LIMIT", "refused POOL_SHUT_DOWN", "fails POOL_FULL"}));
}

}  // namespace
}  // namespace threadmill::service
