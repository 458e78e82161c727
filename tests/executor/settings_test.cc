#include "tests/executor/pool_fixture.h"
#include "threadmill/cpus.h"

namespace threadmill::test {
namespace {

TEST(SettingsTest, EveryOptionHasADefault) {
  EXPECT_THAT(Must(ResolveSettings({})),
              testing::FieldsAre(AvailableCpus(), AvailableCpus(), Duration(60s), false, 1024,
                                 QueueOrder::kFifo, Growth::kQueueFirst, RejectionPolicy::kAbort,
                                 false, false));
  EXPECT_EQ(Must(ResolveSettings({.max_size = 1})).core_size, 1);
  EXPECT_EQ(Must(ResolveSettings({.core_size = 0})).max_size, 1);
}

TEST(SettingsTest, AnInvalidOptionIsNamed) {
  const std::vector<std::pair<PoolOptions, std::string>> cases = {
      {{.core_size = -1}, "core_size"},
      {{.max_size = 0}, "max_size"},
      {{.core_size = 3, .max_size = 2}, "max_size"},
      {{.keep_alive = -1ns}, "keep_alive"},
      {{.keep_alive = 0s, .allow_core_timeout = true}, "allow_core_timeout"},
      {{.queue_capacity = -2}, "queue_capacity"},
      {{.rejection = RejectionPolicy::kCustom}, "rejection"}};
  for (const auto& [options, name] : cases) {
    const absl::Status status = ThreadPoolExecutor::Create(options).status();
    EXPECT_EQ(status.code(), Code::kInvalidArgument) << name;
    EXPECT_THAT(std::string(status.message()), testing::StartsWith(name + " "));
  }
}

TEST(SettingsTest, DurationsAreExactToTheNanosecondAndSaturate) {
  EXPECT_EQ(Duration(kForever - 1ns).count(), kForever.count() - 1);
  EXPECT_EQ(Duration(std::chrono::duration<double>(1.5)), 1500ms);
  EXPECT_EQ(Duration(std::chrono::hours::max()), kForever);
  EXPECT_EQ(Duration(std::chrono::hours::min()), Duration::min());
  EXPECT_EQ(After(kForever), kNever);
  EXPECT_EQ(After(-1s, Deadline(5s)), Deadline(5s));
}

}  // namespace
}  // namespace threadmill::test
