// Finds how many tasks to run at once.

#pragma once

#include <cstdint>

#include "threadmill/duration.h"

namespace threadmill {

enum class TaskOutcome : std::uint8_t {
  kSuccess,
  kFailure,
  kOverload,  // A failure that says there is too much at once: a time-out, or an HTTP 429 or 503.
};

// Moves a limit toward the fewest tasks at once that give the most successes a second.
//
// It rests at a base limit, and from time to time tries a higher or a lower one. It keeps a higher
// one whose throughput is worth the threads, and a lower one that clearly loses little. Steps grow
// while trials are kept; otherwise they shrink, and rests get longer. Latency plays no part, since
// it misleads when run times vary widely.
//
// A pool with `PoolOptions::adaptive` has one; it also works alone, on any clock. Not thread-safe.
class AdaptiveLimit {
 public:
  AdaptiveLimit(int initial, int most);

  // From 1 to `most`.
  int limit() const { return limit_; }
  void SetMost(int most);

  // For each task that ends. `backlog` says that another was waiting: with none, throughput shows
  // the demand and not the limit, so it is not measured.
  void Record(Deadline now, TaskOutcome outcome, bool backlog);

 private:
  // The tasks that ended at one limit, while there was a backlog.
  struct Window {
    void Add(double interval, bool succeeded);
    double throughput() const { return successes / seconds; }
    // Of the logarithm of the throughput.
    double variance() const;

    double tasks = 0;
    double successes = 0;
    double seconds = 0;
    double squares = 0;  // Of the intervals between the ends of tasks.
  };

  void SetLimit(int limit);
  bool IsOverloaded(TaskOutcome outcome);
  void BackOff();
  void ContinueRest();
  void StartTrial();
  void ContinueTrial();
  void KeepTrial();
  void DropTrial(bool is_clear);
  double WindowLength() const;

  int most_;
  int base_;
  int limit_;    // If it is not `base_`, a trial is on.
  double step_;  // The factor between the two.
  bool upward_;
  int dropped_trials_ = 0;  // Lately.

  Window at_base_;
  Window current_;
  int rested_windows_ = 0;
  std::int64_t to_skip_ = 0;  // Tasks that may have begun under another limit.
  Deadline last_end_;
  bool had_backlog_ = false;

  double overload_share_ = 0;  // Of recent tasks.
  int before_next_cut_ = 0;    // Tasks that began before the last cut.
};

}  // namespace threadmill
