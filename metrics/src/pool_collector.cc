#include "threadmill/pool_collector.h"

#include <array>
#include <limits>
#include <utility>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>

namespace threadmill {
namespace {

using prometheus::MetricType;

struct Reading {
  const char* name;
  MetricType type;
  const char* help;
  double (*read)(const PoolStats& stats);
};

template <auto kField>
double Read(const PoolStats& stats) {
  if constexpr (requires { stats.*kField; }) {
    return static_cast<double>(stats.*kField);
  } else {
    return static_cast<double>(stats.settings.*kField);
  }
}

double ReadCapacity(const PoolStats& stats) {
  return stats.settings.queue_capacity == kUnbounded ? std::numeric_limits<double>::infinity()
                                                     : Read<&PoolSettings::queue_capacity>(stats);
}

constexpr auto kReadings = std::to_array<Reading>({
    {"size", MetricType::Gauge, "Threads alive.", Read<&PoolStats::pool_size>},
    {"largest_size", MetricType::Gauge, "The most threads that were ever alive at once.",
     Read<&PoolStats::largest_pool_size>},
    {"completed_tasks_total", MetricType::Counter,
     "Attempts that pool threads have finished, whatever their outcome.",
     Read<&PoolStats::completed_task_count>},
    {"queue_depth", MetricType::Gauge, "Tasks waiting for a thread.",
     Read<&PoolStats::queue_depth>},
    {"active_threads", MetricType::Gauge, "Threads running a task.",
     Read<&PoolStats::active_count>},
    {"core_size", MetricType::Gauge, "Threads kept even when idle.",
     Read<&PoolSettings::core_size>},
    {"max_size", MetricType::Gauge, "The most threads allowed.", Read<&PoolSettings::max_size>},
    {"queue_capacity", MetricType::Gauge, "The most tasks allowed to wait; +Inf if unbounded.",
     ReadCapacity},
    {"scheduled_tasks", MetricType::Gauge, "Tasks waiting for a delay or a retry.",
     Read<&PoolStats::scheduled_task_count>},
    {"paused", MetricType::Gauge, "1 while the pool starts no tasks.", Read<&PoolSettings::paused>},
    {"rejected_tasks_total", MetricType::Counter,
     "Submissions that met a full or stopped pool, whatever the policy then did.",
     Read<&PoolStats::rejected_task_count>},
});

void AddSample(prometheus::MetricFamily& family,
               std::vector<prometheus::ClientMetric::Label> labels, double value) {
  prometheus::ClientMetric& sample = family.metric.emplace_back();
  sample.label = std::move(labels);
  (family.type == MetricType::Counter ? sample.counter.value : sample.gauge.value) = value;
}

// A counter cannot go down, so one left by an earlier pool of the same name is replaced.
void SetCounter(prometheus::Family<prometheus::Counter>& family, const prometheus::Labels& labels,
                double value) {
  if (prometheus::Counter& old = family.Add(labels); old.Value() > value) family.Remove(&old);
  prometheus::Counter& counter = family.Add(labels);
  counter.Increment(value - counter.Value());
}

}  // namespace

std::vector<prometheus::MetricFamily> PoolMetrics(const std::vector<NamedPoolStats>& pools) {
  std::vector<prometheus::MetricFamily> families;
  const auto add_family = [&](const char* name, MetricType type, const char* help) {
    families.push_back({std::string("threadmill_pool_") + name, help, type, {}});
  };
  for (const Reading& reading : kReadings) {
    add_family(reading.name, reading.type, reading.help);
    for (const NamedPoolStats& pool : pools) {
      AddSample(families.back(), {{"pool", pool.name}}, reading.read(pool.stats));
    }
  }
  add_family("run_state", MetricType::Gauge, "1 for the state that the pool is in.");
  for (const NamedPoolStats& pool : pools) {
    for (const RunState state : {RunState::kRunning, RunState::kShutdown, RunState::kStop,
                                 RunState::kTidying, RunState::kTerminated}) {
      AddSample(families.back(), {{"pool", pool.name}, {"state", std::string(RunStateName(state))}},
                pool.stats.run_state == state ? 1 : 0);
    }
  }
  return families;
}

absl::Status PoolCollector::AddSource(const std::string& name, Source source) {
  const std::lock_guard lock(mutex_);
  std::erase_if(sources_, [](const auto& entry) { return entry.second.pool.expired(); });
  if (sources_.emplace(name, std::move(source)).second) return absl::OkStatus();
  return absl::AlreadyExistsError("a pool named \"" + name +
                                  "\" is already exported; set PoolOptions::name to another");
}

std::vector<prometheus::MetricFamily> PoolCollector::Collect() const {
  // From a copy, because letting go of a pool may destroy it, which waits for its tasks.
  std::unique_lock lock(mutex_);
  const std::map<std::string, Source> sources = sources_;
  lock.unlock();
  std::vector<NamedPoolStats> pools;
  for (const auto& [name, source] : sources) {
    if (const auto alive = source.pool.lock()) pools.push_back({name, source.stats()});
  }
  return PoolMetrics(pools);
}

void PoolCollector::CopyTo(prometheus::Registry& registry) const {
  for (const prometheus::MetricFamily& family : Collect()) {
    for (const prometheus::ClientMetric& sample : family.metric) {
      prometheus::Labels labels;
      for (const auto& label : sample.label) labels.emplace(label.name, label.value);
      const auto registered = [&](auto builder) -> auto& {
        return builder.Name(family.name).Help(family.help).Register(registry);
      };
      if (family.type == MetricType::Counter) {
        SetCounter(registered(prometheus::BuildCounter()), labels, sample.counter.value);
      } else {
        registered(prometheus::BuildGauge()).Add(labels).Set(sample.gauge.value);
      }
    }
  }
}

}  // namespace threadmill
