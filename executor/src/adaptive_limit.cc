#include "threadmill/adaptive_limit.h"

#include <algorithm>
#include <chrono>
#include <cmath>

namespace threadmill {
namespace {

// tests/executor/adaptive_limit_test.cc shows what these achieve.

// A smaller step is lost in noise, and a larger one costs too much when it is wrong.
constexpr double kSmallestStep = 1.2;
constexpr double kLargestStep = 2;
// From a higher start the first trial is downward, which is the cheaper mistake.
constexpr int kSafeToDouble = 8;
// More threads are worth having if throughput grows by this share of their growth.
constexpr double kWorthwhile = 0.4;

// A window is this many tasks for each thread, and no fewer than `kShortestWindow`.
constexpr int kTasksPerThread = 4;
constexpr int kShortestWindow = 24;
// A trial ends once its result is this many standard errors from `kWorthwhile`, or else after
// `kLongestTrial` windows.
constexpr double kClear = 2;
constexpr int kLongestTrial = 4;
// Each trial that is dropped doubles the rest, up to this many windows.
constexpr int kMostDoublings = 6;
// A change of throughput by this many standard errors ends a rest.
constexpr double kSurprise = 3.5;

// About three overloads among twenty tasks make a cut, so that a stray one makes none.
constexpr double kOverloadWeight = 0.05;
constexpr double kOverloadThreshold = 0.12;
constexpr double kCut = 0.85;

}  // namespace

void AdaptiveLimit::Window::Add(double interval, bool succeeded) {
  ++tasks;
  successes += succeeded ? 1 : 0;
  seconds += interval;
  squares += interval * interval;
}

double AdaptiveLimit::Window::variance() const {
  const double of_time = squares / (seconds * seconds) - 1 / tasks;
  const double of_successes = 1 / std::max(successes, 1.0) - 1 / tasks;
  return std::max(of_time, 0.1 / tasks) + of_successes;
}

AdaptiveLimit::AdaptiveLimit(int initial, int most)
    : most_(most),
      base_(std::clamp(initial, 1, most)),
      limit_(base_),
      step_(kLargestStep),
      upward_(base_ <= kSafeToDouble) {}

void AdaptiveLimit::SetMost(int most) {
  if (most != most_) *this = AdaptiveLimit(base_, most);
}

void AdaptiveLimit::SetLimit(int limit) {
  to_skip_ = limit == limit_ ? 0 : std::int64_t{limit} + limit_;
  limit_ = limit;
  current_ = {};
  rested_windows_ = 0;
}

double AdaptiveLimit::WindowLength() const {
  return std::max<double>(kShortestWindow, 1.0 * kTasksPerThread * std::min(base_, limit_));
}

void AdaptiveLimit::Record(Deadline now, TaskOutcome outcome, bool backlog) {
  const std::chrono::duration<double> interval = now - last_end_;
  const bool is_measurable = had_backlog_ && backlog;
  last_end_ = now;
  had_backlog_ = backlog;
  if (IsOverloaded(outcome)) return BackOff();

  if (!is_measurable) {
    to_skip_ = std::max<std::int64_t>(to_skip_, limit_);
  } else if (to_skip_ > 0) {
    --to_skip_;
  } else {
    current_.Add(interval.count(), outcome == TaskOutcome::kSuccess);
    // A trial that is far slower than the base is judged by the tasks that it should have had.
    const bool is_trial = limit_ > base_ && current_.tasks >= 4;
    const double expected = is_trial ? current_.seconds * at_base_.throughput() : 0;
    if (std::max(current_.tasks, expected) < WindowLength() || current_.seconds <= 0) return;
    limit_ == base_ ? ContinueRest() : ContinueTrial();
  }
}

bool AdaptiveLimit::IsOverloaded(TaskOutcome outcome) {
  if (before_next_cut_ > 0) {
    --before_next_cut_;
    return false;
  }
  const double sample = outcome == TaskOutcome::kOverload ? 1 : 0;
  overload_share_ += kOverloadWeight * (sample - overload_share_);
  return overload_share_ > kOverloadThreshold;
}

void AdaptiveLimit::BackOff() {
  before_next_cut_ = limit_;
  overload_share_ = 0;
  if (limit_ <= base_) {
    base_ = std::max(static_cast<int>(limit_ * kCut), 1);
    at_base_ = {};
  }
  DropTrial(/*is_clear=*/true);
  step_ = kSmallestStep;
  upward_ = true;
}

void AdaptiveLimit::ContinueRest() {
  if (at_base_.successes > 0) {
    const double change = std::log(current_.throughput() / at_base_.throughput());
    if (std::abs(change) > kSurprise * std::sqrt(current_.variance() + at_base_.variance())) {
      at_base_ = {};
      dropped_trials_ = 0;
    }
  }
  // Earlier windows fade, so that the base follows a slow drift.
  constexpr double kKept = 0.8;
  at_base_ = {
      kKept * at_base_.tasks + current_.tasks, kKept * at_base_.successes + current_.successes,
      kKept * at_base_.seconds + current_.seconds, kKept * at_base_.squares + current_.squares};
  current_ = {};
  if (++rested_windows_ >= (1 << dropped_trials_) / 2) StartTrial();
}

void AdaptiveLimit::StartTrial() {
  upward_ = base_ == 1 || (upward_ && base_ < most_);
  const double trial =
      upward_ ? std::max(base_ * step_, base_ + 1.0) : std::min(base_ / step_, base_ - 1.0);
  SetLimit(static_cast<int>(std::clamp<double>(std::round(trial), 1, most_)));
}

void AdaptiveLimit::ContinueTrial() {
  // With no success at either limit, the failures say nothing about it.
  if (current_.successes == 0) return DropTrial(/*is_clear=*/true);
  // Above 0 if the trial is the better limit.
  const double advantage = std::log(current_.throughput() / at_base_.throughput()) -
                           kWorthwhile * std::log(1.0 * limit_ / base_);
  const double errors = advantage / std::sqrt(current_.variance() + at_base_.variance());
  const bool is_clear = std::abs(errors) >= kClear;
  if (!is_clear && current_.tasks < kLongestTrial * WindowLength()) return;
  // Too few threads cost more than too many, so a lower limit needs more evidence.
  errors > (upward_ ? -0.5 : 1) ? KeepTrial() : DropTrial(is_clear);
}

void AdaptiveLimit::KeepTrial() {
  base_ = limit_;
  at_base_ = current_;
  dropped_trials_ /= 2;
  if (dropped_trials_ <= 2) step_ = std::min(step_ * kSmallestStep, kLargestStep);
  StartTrial();
}

void AdaptiveLimit::DropTrial(bool is_clear) {
  // That fewer threads do less is no sign that more would not do more.
  if (limit_ > base_ || base_ == most_) {
    step_ = std::max(std::pow(step_, is_clear ? 0.5 : 0.9), kSmallestStep);
    dropped_trials_ = std::min(dropped_trials_ + 1, is_clear ? kMostDoublings : 3);
  }
  upward_ = limit_ <= base_;
  SetLimit(base_);
}

}  // namespace threadmill
