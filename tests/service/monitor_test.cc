// The server's metrics, as a scrape would collect them.
#include "service/monitor/service_metrics.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

class MonitorTest : public ServiceTest {
 protected:
  // The one series of that name whose labels include those values.
  static prometheus::ClientMetric Series(const ServiceMetrics& metrics, const std::string& name,
                                         const std::vector<std::string>& values = {}) {
    std::vector<prometheus::ClientMetric> found;
    for (const prometheus::MetricFamily& family : metrics.Collect()) {
      for (const prometheus::ClientMetric& series : family.metric) {
        const auto has = [&series](const std::string& value) {
          return std::ranges::count(series.label, value, &Labels::value_type::value) > 0;
        };
        if (family.name == name && std::ranges::all_of(values, has)) found.push_back(series);
      }
    }
    EXPECT_EQ(found.size(), 1) << name;
    return found.at(0);
  }
};

TEST_F(MonitorTest, QueueAndRunTimesLeaveOutTheDelay) {
  Start();
  const ServiceMetrics metrics(api().pools);
  Pause();
  const TaskRef task = Must(Submit({.handler = "sleep", .payload = "20s", .delay = hours(1)}));
  clock().Advance(hours(1) + seconds(3));
  Pause(false);
  ASSERT_TRUE(clock().AwaitDeadline(seconds(20)));
  clock().Advance(seconds(20));
  Result(task);
  EXPECT_EQ(Series(metrics, "threadmill_task_queue_seconds", {"sleep"}).histogram.sample_sum, 3);
  const auto ran = Series(metrics, "threadmill_task_run_seconds", {"sleep"}).histogram;
  for (const auto& bucket : ran.bucket) {
    EXPECT_EQ(bucket.cumulative_count, bucket.upper_bound >= 20 ? 1 : 0) << bucket.upper_bound;
  }
  EXPECT_EQ(Series(metrics, "threadmill_tasks_total", {"sleep", "succeeded"}).counter.value, 1);
}

TEST_F(MonitorTest, PendingBytesBecomeAResultAndThenAnEviction) {
  Start("retention: {age: 1h}");
  const ServiceMetrics metrics(api().pools);
  Pause();
  const TaskRef task = Must(Submit({.payload = "12345"}));
  EXPECT_EQ(Series(metrics, "threadmill_pending_bytes").gauge.value, 5);
  Pause(false);
  Result(task);
  EXPECT_EQ(Series(metrics, "threadmill_pending_bytes").gauge.value, 0);
  clock().Advance(hours(1) + seconds(1));
  EXPECT_EQ(Series(metrics, "threadmill_evictions_total").counter.value, 1);
}

TEST_F(MonitorTest, CallsAndReloadsAreCountedByResult) {
  Start();
  ServiceMetrics metrics(api().pools);
  metrics.calls().Add("S", "M", true, true).Count(absl::StatusCode::kNotFound, seconds(2));
  metrics.CountReload(/*applied=*/false);
  EXPECT_EQ(Series(metrics, "grpc_server_handled_total", {"NotFound"}).counter.value, 1);
  EXPECT_EQ(Series(metrics, "grpc_server_handled_total", {"OK", "bidi_stream"}).counter.value, 0);
  EXPECT_EQ(Series(metrics, "grpc_server_handling_seconds").histogram.sample_sum, 2);
  EXPECT_EQ(Series(metrics, "threadmill_config_reloads_total", {"failure"}).counter.value, 1);
  EXPECT_EQ(Series(metrics, "threadmill_config_last_reload_successful").gauge.value, 0);
}

}  // namespace
}  // namespace threadmill::service
