// A pool in front of a backend, on a virtual clock.

#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <ostream>
#include <queue>
#include <random>
#include <vector>

#include "threadmill/adaptive_limit.h"

namespace threadmill::test {

// Times are in units of a task's mean work.
struct Workload {
  static constexpr double kLength = 3000;
  static constexpr int kMaxSize = 256;

  const char* name;
  // The work that the backend does in a unit of time, shared equally among the tasks that it has.
  std::function<double(int tasks, double time)> speed;
  double spread = 0.3;          // The sigma of a task's work, which is log-normal.
  int refuses_past = kMaxSize;  // It answers 429 while it has this many.
  double stray_overloads = 0;   // The share of tasks that end so whatever the load.
  int burst = 0;                // If set, tasks come so many at a time, after an idle gap.
};

inline void PrintTo(const Workload& workload, std::ostream* out) { *out << workload.name; }

struct Simulated {
  double goodput = 0;  // Over the time in which there was work.
  double mean_threads = 0;
};

class Simulation {
 public:
  Simulation(const Workload& workload, unsigned seed) : workload_(workload), random_(seed) {}

  // With no `adaptive`, the pool has `size` threads.
  Simulated Run(int size, AdaptiveLimit* adaptive) {
    double thread_time = 0;
    std::int64_t successes = 0;
    while (time_ < Workload::kLength) {
      Fill(adaptive != nullptr ? adaptive->limit() : size);
      const double before = time_;
      const int threads = running();
      const TaskOutcome outcome = EndNextTask();
      thread_time += threads * (time_ - before);
      successes += outcome == TaskOutcome::kSuccess ? 1 : 0;
      const std::chrono::duration<double> now(time_ + idle_time_);
      if (adaptive == nullptr) continue;
      adaptive->Record(Deadline(std::chrono::duration_cast<std::chrono::nanoseconds>(now)), outcome,
                       queued_ > 0);
    }
    return {static_cast<double>(successes) / time_, thread_time / time_};
  }

 private:
  static constexpr double kRefusalTime = 0.1;
  static constexpr double kGap = 500;

  int running() const { return static_cast<int>(served_.size() + refused_.size()); }
  double Uniform() { return (static_cast<double>(random_()) + 0.5) / 0x1p32; }

  // By hand, since the standard's distributions differ between libraries.
  double Work() {
    const double radius = std::sqrt(-2 * std::log(Uniform()));
    const double normal = radius * std::cos(2 * M_PI * Uniform());
    return std::exp(workload_.spread * (normal - workload_.spread / 2));
  }

  void Fill(int limit) {
    if (queued_ == 0 && running() == 0) {
      queued_ = workload_.burst > 0 ? workload_.burst : std::numeric_limits<int>::max();
      idle_time_ += kGap;
    }
    for (; queued_ > 0 && running() < limit; --queued_) {
      if (std::ssize(served_) < workload_.refuses_past) {
        served_.push(progress_ + Work());
      } else {
        refused_.push(time_ + kRefusalTime);
      }
    }
  }

  TaskOutcome EndNextTask() {
    const int count = static_cast<int>(served_.size());
    const double pace = count == 0 ? 0 : workload_.speed(count, time_) / count;
    const double done = count == 0 ? HUGE_VAL : time_ + (served_.top() - progress_) / pace;
    const bool is_refusal = !refused_.empty() && refused_.front() < done;
    const double next = is_refusal ? refused_.front() : done;
    progress_ += (next - time_) * pace;
    time_ = next;
    is_refusal ? refused_.pop() : served_.pop();
    return is_refusal || Uniform() < workload_.stray_overloads ? TaskOutcome::kOverload
                                                               : TaskOutcome::kSuccess;
  }

  const Workload& workload_;
  std::mt19937 random_;
  double time_ = 0;
  double idle_time_ = 0;
  double progress_ = 0;  // The work that a task served from the start would have had.
  int queued_ = 0;
  std::priority_queue<double, std::vector<double>, std::greater<>> served_;  // By `progress_`.
  std::queue<double> refused_;                                               // By time.
};

inline std::vector<Workload> Workloads() {
  const auto knee = [](int size) {
    return [=](int tasks, double) { return std::min(tasks, size); };
  };
  // Past its knee, each further task slows all of them.
  const auto collapse = [](int tasks, double size) {
    return tasks <= size ? tasks : size * std::pow(size / tasks, 1.5);
  };
  const auto changing = [=](int first, int second) {
    return [=](int tasks, double time) {
      return collapse(tasks, time < Workload::kLength / 2 ? first : second);
    };
  };
  return {
      {"one_at_a_time", [=](int tasks, double) { return collapse(tasks, 1); }},
      {"cpu_bound", [](int tasks, double) { return std::min(tasks, 4) / (1 + 0.01 * tasks); }},
      {"knee", knee(20), 0.8},
      {"wide_knee", knee(100), 0.8},
      {"collapse", [=](int tasks, double) { return collapse(tasks, 16); }},
      {"heavy_tail", knee(24), 1.5},
      {"capacity_halves", changing(32, 16)},
      {"capacity_doubles", changing(16, 32)},
      {.name = "status_429", .speed = knee(12), .refuses_past = 12},
      {.name = "stray_503", .speed = knee(20), .stray_overloads = 0.01},
      {.name = "bursts", .speed = knee(20), .burst = 500},
  };
}

// The fewest threads that come within 5% of the best goodput, with that best goodput.
inline Simulated BestFixedSize(const Workload& workload, unsigned seed) {
  Simulated best;
  double at_best_size = 0;
  for (const int size : {1, 2, 4, 8, 12, 16, 20, 24, 32, 48, 100, 128}) {
    const double goodput = Simulation(workload, seed).Run(size, nullptr).goodput;
    best.goodput = std::max(best.goodput, goodput);
    if (goodput > 1.05 * at_best_size) {
      at_best_size = goodput;
      best.mean_threads = size;
    }
  }
  return best;
}

}  // namespace threadmill::test
