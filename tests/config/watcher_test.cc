#include "service/config/watcher.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <string>

#include "service/base/fd.h"
#include "tests/config/config_fixture.h"

namespace threadmill::service {
namespace {

using WatcherTest = ConfigTest;

constexpr const char* kNamesASecret = "handlers: {h: {command: cat, env: {S: {file: secret}}}}";

bool SeesAChange(ConfigWatcher& watcher) { return !watcher.Poll() && watcher.Poll(); }

TEST_F(WatcherTest, WaitsUntilAFileHasStoppedChanging) {
  Write("t.yaml", "{}");
  ConfigWatcher watcher({.file = "t.yaml"});
  ASSERT_THAT(watcher.Load(), test::IsOk());
  EXPECT_FALSE(SeesAChange(watcher));
  Write("t.yaml", "retention:");
  EXPECT_FALSE(watcher.Poll());
  Write("t.yaml", "retention: {count: 5}");
  EXPECT_TRUE(SeesAChange(watcher));
  EXPECT_EQ(test::Must(watcher.Load()).retention.count, 5);
  EXPECT_FALSE(SeesAChange(watcher));
}

TEST_F(WatcherTest, SeesThroughASwappedSymlink) {
  Write("old", "retention: {count: 1}");
  Write("new", "retention: {count: 2}");
  std::filesystem::create_symlink("old", "t.yaml");
  ConfigWatcher watcher({.file = "t.yaml"});
  ASSERT_THAT(watcher.Load(), test::IsOk());
  std::filesystem::create_symlink("new", "next");
  std::filesystem::rename("next", "t.yaml");
  EXPECT_TRUE(SeesAChange(watcher));
}

TEST_F(WatcherTest, TriesAgainOnceAMissingSecretAppears) {
  Write("t.yaml", kNamesASecret);
  ConfigWatcher watcher({.file = "t.yaml"});
  ASSERT_FALSE(watcher.Load().ok());
  EXPECT_FALSE(SeesAChange(watcher));
  Write("secret", "s");
  EXPECT_TRUE(SeesAChange(watcher));
  EXPECT_THAT(watcher.Load(), test::IsOk());
}

TEST_F(WatcherTest, TriesAgainOnceAProgramIsMadeExecutable) {
  Write("t.yaml", "handlers: {h: {command: ./script}}");
  Write("script", "");
  ConfigWatcher watcher({.file = "t.yaml"});
  ASSERT_FALSE(watcher.Load().ok());
  EXPECT_FALSE(watcher.Poll());
  std::filesystem::permissions("script", std::filesystem::perms::owner_all);
  EXPECT_TRUE(watcher.Poll());
  EXPECT_THAT(watcher.Load(), test::IsOk());
}

TEST_F(WatcherTest, AConfigurationFromAPipeSurvivesAReload) {
  std::array<int, 2> ends = {};
  ASSERT_EQ(pipe(ends.data()), 0);
  const Fd reader = test::Must(Fd::From(ends[0], "pipe"));
  ASSERT_THAT(WriteAll(Fd::From(ends[1], "pipe")->get(), "pipe", kNamesASecret), test::IsOk());
  Write("secret", "old");
  ConfigWatcher watcher({.file = "/dev/fd/" + std::to_string(reader.get())});
  ASSERT_THAT(watcher.Load(), test::IsOk());
  Write("secret", "new");
  EXPECT_TRUE(SeesAChange(watcher));
  EXPECT_TRUE(test::Must(watcher.Load()).handlers.contains("h"));
}

}  // namespace
}  // namespace threadmill::service
