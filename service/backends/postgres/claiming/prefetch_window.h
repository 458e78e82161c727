// How many tasks a replica claims before it has threads for them.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "service/model/pool_settings.h"
#include "threadmill/duration.h"

namespace threadmill::service::postgres {

// It follows the pace at which the pool ends quick tasks, so slow tasks are left to whichever
// replica has a thread. Not thread-safe.
class PrefetchWindow {
 public:
  // A task that was claimed ahead, and has not started after this long, is put back.
  static constexpr std::chrono::milliseconds kLongestWait{200};
  // A handler is quick while its attempts take less than a commit does on a busy database.
  static constexpr std::chrono::milliseconds kLongestQuickRun{10};

  void CountEnded(const std::string& handler, Duration run_time, Deadline now) {
    Duration& usual = run_times_.try_emplace(handler, run_time).first->second;
    usual += (run_time - usual) / 8;
    if (usual >= kLongestQuickRun) return;
    if (now != updated_at_) recently_ended_ = RecentlyEnded(now);
    ++recently_ended_;
    updated_at_ = now;
  }

  std::set<std::string> QuickHandlers() const {
    std::set<std::string> names;
    for (const auto& [name, usual] : run_times_) {
      if (usual < kLongestQuickRun) names.insert(name);
    }
    return names;
  }

  // The pool can run `at_once` tasks. A rate counts a claim as a start, so it allows none ahead.
  std::int64_t Size(const PoolConfig& config, std::int64_t at_once, Deadline now) const {
    if (config.rate > 0 || config.key_rate_per_second > 0) return 0;
    std::int64_t most = config.prefetch;
    // Only a claim that fits in the executor's queue can be taken back.
    if (config.queue_capacity != kUnbounded) most = std::min(most, config.queue_capacity - at_once);
    const std::int64_t quick = std::llround(RecentlyEnded(now)) - at_once;
    return std::max<std::int64_t>(std::min(quick, most), 0);
  }

 private:
  // At a steady pace the window holds this much work.
  static constexpr std::chrono::duration<double> kSpan = kLongestWait / 4;

  double RecentlyEnded(Deadline now) const {
    return recently_ended_ * std::exp(-((now - updated_at_) / kSpan));
  }

  std::map<std::string, Duration> run_times_;  // A moving average, by handler.
  double recently_ended_ = 0;
  Deadline updated_at_;
};

}  // namespace threadmill::service::postgres
