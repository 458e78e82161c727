#include "service/api/replica_describer.h"

#include <chrono>

#include "service/api/wire.h"
#include "service/base/host.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

void SetBuckets(const Histogram& times,
                google::protobuf::RepeatedPtrField<v1::TimeBucket>& buckets) {
  for (std::size_t i = 0; i <= kSecondsBounds.size(); ++i) {
    const auto count = static_cast<std::int64_t>(times.count(i));
    if (count == 0) continue;
    v1::TimeBucket& bucket = *buckets.Add();
    bucket.set_count(count);
    if (i == kSecondsBounds.size()) break;
    const std::chrono::duration<double> bound(kSecondsBounds.at(i));
    *bucket.mutable_bound() = ToWire(std::chrono::round<std::chrono::microseconds>(bound));
  }
}

void SetHandlerStats(HandlerCounters& counters, v1::HandlerStats& stats) {
  using enum TaskState;
  stats.set_succeeded_task_count(counters.ended(kSucceeded));
  stats.set_failed_task_count(counters.ended(kFailed) + counters.ended(kTimedOut) +
                              counters.ended(kExpired) + counters.ended(kDiscarded));
  SetBuckets(counters.run_time(), *stats.mutable_run_times());
  SetBuckets(counters.queue_time(), *stats.mutable_queue_times());
}

void SetJournalStats(const JournalFigures& figures, v1::JournalStats& stats) {
  stats.set_up(figures.is_up);
  stats.set_size(figures.bytes);
  stats.set_result_size(figures.result_bytes);
  stats.set_commit_count(figures.commits);
  stats.set_error_count(figures.errors);
  stats.set_orphaned_task_count(figures.orphaned_tasks);
}

}  // namespace

ReplicaDescriber::ReplicaDescriber(const BackendContext& context, const Backend& local)
    : context_(context), local_(local), host_(HostName()), start_time_(context.clock.WallTime()) {}

v1::Replica ReplicaDescriber::Describe(const Pools& pools, const Retention& retention) const {
  v1::Replica replica;
  replica.set_instance(context_.instance);
  replica.set_version(kVersion);
  replica.set_host(host_);
  ToWire(start_time_, *replica.mutable_start_time());
  ToWire(context_.clock.WallTime(), *replica.mutable_report_time());
  for (const std::shared_ptr<Pool>& pool : pools) {
    ToWire(*pool, context_.budget, *replica.add_pools());
    const std::shared_ptr<const Pool::Routes> routes = pool->routes();
    for (const auto& [name, route] : *routes) {
      v1::HandlerStats& stats = *replica.add_handlers();
      stats.set_name(name);
      stats.set_pool(pool->name());
      SetHandlerStats(*route->counters, stats);
    }
  }
  if (const std::optional<JournalFigures> figures = local_.journal_figures()) {
    SetJournalStats(*figures, *replica.mutable_journal());
    replica.mutable_journal()->set_result_size_limit(retention.disk_size);
  }
  return replica;
}

}  // namespace threadmill::service
