// Making the follow-ups that ended tasks owe.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "service/backends/backend.h"
#include "service/jobs/job_store.h"

namespace threadmill::service {

// The follow-up of a task of `route`.
Request FollowUpRequest(const Route& route, const JobStore::Ended& ended,
                        const BackendContext& context);

// A follow-up that is refused stays owed, and its handler pauses before it tries again. A key at
// its cap is passed over until that pause, so it holds up no other key. For one thread.
class FollowUpMaker {
 public:
  FollowUpMaker(JobStore& store, const BackendContext& context)
      : store_(store), context_(context) {}

  // Makes one batch for each handler that is not paused. Returns when to call it again. `pools` are
  // those of every backend.
  Deadline Step(const Pools& pools);
  void EndPauses() { paces_.clear(); }
  // How many follow-ups could never be made. Thread-safe.
  std::int64_t lost_count() const { return lost_count_; }

 private:
  struct Pace {
    Deadline paused_until = {};
    int pauses = 0;  // Since a follow-up was last made.
    // It follows what the pool takes, so that few payloads are built in vain.
    std::int64_t batch_size = JobStore::kBatchCount;
    std::set<std::string> full_keys = {};  // Each has queued tasks, which the pool limits.
  };
  enum class Next : std::uint8_t { kPoll, kContinue, kPause };

  absl::StatusOr<Next> MakeBatch(const Route& route, Pace& pace, const Pools& pools);

  JobStore& store_;
  const BackendContext& context_;
  std::map<const Route*, Pace> paces_;
  std::atomic<std::int64_t> lost_count_ = 0;
};

}  // namespace threadmill::service
