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

// It holds what the threads would finish in a quarter of `kLongestWait`, so slow tasks are left to
// whichever replica has a thread. It opens only as quick tasks end, and closes when they stop. Not
// thread-safe.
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
    quick_run_time_ +=
        (std::max<Duration>(run_time, std::chrono::microseconds(1)) - quick_run_time_) / 8;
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
    if (config.rate > 0 || config.limits_rates_of_keys()) return 0;
    std::int64_t most = config.prefetch;
    // Only a claim that fits in the executor's queue can be taken back.
    if (config.queue_capacity != kUnbounded) most = std::min(most, config.queue_capacity - at_once);
    // That so many ended together does not yet show that the pool is busy with quick tasks.
    const double ended = RecentlyEnded(now) - static_cast<double>(at_once);
    const double in_time = static_cast<double>(at_once) * (kSpan / quick_run_time_);
    return std::max<std::int64_t>(
        std::min<std::int64_t>(std::llround(std::min(4 * ended, in_time)), most), 0);
  }

 private:
  static constexpr std::chrono::duration<double> kSpan = kLongestWait / 4;

  double RecentlyEnded(Deadline now) const {
    return recently_ended_ * std::exp(-((now - updated_at_) / kSpan));
  }

  std::map<std::string, Duration> run_times_;  // A moving average, by handler.
  std::chrono::duration<double> quick_run_time_ =
      kLongestQuickRun / 10;   // The same, for all quick ones.
  double recently_ended_ = 0;  // In about the last `kSpan`.
  Deadline updated_at_;
};

}  // namespace threadmill::service::postgres
