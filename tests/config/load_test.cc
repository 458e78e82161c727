#include <chrono>
#include <string>

#include "absl/strings/str_replace.h"
#include "service/base/text.h"
#include "tests/config/config_fixture.h"
#include "threadmill/cpus.h"

namespace threadmill::service {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;

TEST_F(ConfigTest, AFileWithoutKeysGivesTheDefaults) {
  const Config config = Must(Load("# nothing yet\n"));
  EXPECT_EQ(config.listen, "127.0.0.1:50051");
  EXPECT_EQ(config.metrics_listen, "127.0.0.1:9464");
  EXPECT_EQ(JoinKeys(config.handlers), "default, echo, sleep");
  const PoolConfig& pool = config.pools.at("default");
  EXPECT_EQ(pool.core_size, AvailableCpus());
  EXPECT_EQ(pool.max_size, AvailableCpus());
  EXPECT_EQ(pool.keep_alive, seconds(60));
  EXPECT_EQ(pool.queue_capacity, 1024);
  EXPECT_FALSE(pool.prestart);
}

TEST_F(ConfigTest, ReadsTheServersOwnKeys) {
  const Config config = Must(Load(R"(
listen: ":1"
auth: None
metrics_listen: LOCALHOST:2
drain_timeout: 1.5s
max_connection_age: 1h 30m
limits: {payload_size: 1kb, output_size: 1.5 MiB, pending_size: 2Gi, pending_count: 1_000}
retention: {age: 250MS, count: 0, size: 4096}
)"));
  EXPECT_EQ(config.listen, "0.0.0.0:1");
  EXPECT_EQ(config.metrics_listen, "127.0.0.1:2");
  EXPECT_EQ(config.drain_timeout, milliseconds(1500));
  EXPECT_EQ(config.max_connection_age, seconds(5400));
  EXPECT_EQ(config.limits.payload_size, 1000);
  EXPECT_EQ(config.limits.output_size, 1'572'864);
  EXPECT_EQ(config.limits.pending_size, 2'147'483'648);
  EXPECT_EQ(config.limits.pending_count, 1000);
  EXPECT_EQ(config.retention.age, milliseconds(250));
  EXPECT_EQ(config.retention.count, 0);
  EXPECT_EQ(config.retention.size, 4096);
}

TEST_F(ConfigTest, EveryWayOfSavingAPoolReadsTheSame) {
  const std::string clean = R"(pools:
  render:
    core_size: 3
    max_size: 10
    keep_alive: 1m30s
    prestart: true
    rejection: discard_oldest
)";
  std::string utf16 = "\xff\xfe";
  for (const char letter : clean) utf16 += {letter, '\0'};
  for (const std::string& yaml : {
           clean,
           utf16,
           "\xef\xbb\xbf" + clean,
           "---\n" + clean + "...\n",
           absl::StrReplaceAll(clean, {{"\n", "\r\n"}}),
           absl::StrReplaceAll("# why\n" + clean, {{"\n", "\r"}}),
           absl::StrReplaceAll(clean, {{"\n", "  # why\n\n"}}),
           absl::StrReplaceAll(clean, {{": 3", ": '3'"}, {"10", "\"010\""}, {"true", "Yes"}}),
           absl::StrReplaceAll(clean, {{"discard_oldest", "Discard-Oldest"}, {"1m30s", "90 S"}}),
           absl::StrReplaceAll(clean, {{"pools", "POOLS"}, {"core_size", "Core-Size"}}),
           "x-a: &a {core_size: 3, max_size: 4}\nx-b: &b {core_size: 1}\n" +
               absl::StrReplaceAll(clean, {{"core_size: 3", "<<: [*a, *b]"}}),
       }) {
    SCOPED_TRACE(yaml);
    const PoolConfig pool = Must(Load(yaml)).pools.at("render");
    EXPECT_EQ(pool.core_size, 3);
    EXPECT_EQ(pool.max_size, 10);
    EXPECT_EQ(pool.keep_alive, seconds(90));
    EXPECT_EQ(pool.rejection, RejectionPolicy::kDiscardOldest);
    EXPECT_TRUE(pool.prestart);
  }
}

TEST_F(ConfigTest, ArgumentsStayAsTheyWereWritten) {
  const Config config = Must(Load("handlers: {h: {command: [true, -9, 007, 1.10, no, '', '-']}}"));
  EXPECT_THAT(std::get<CommandConfig>(config.handlers.at("h").kind).program.arguments,
              ElementsAre("true", "-9", "007", "1.10", "no", "", "-"));
}

TEST_F(ConfigTest, ASecretFileLosesItsBomAndOneFinalNewline) {
  for (const char* content : {" s ", " s \n", " s \r\n", "\xef\xbb\xbf s \r\n"}) {
    Write("secret", content);
    const Config config = Must(Load("handlers: {h: {command: cat, env: {S: {file: secret}}}}"));
    EXPECT_EQ(std::get<CommandConfig>(config.handlers.at("h").kind).program.environment.at("S"),
              " s ");
  }
}

TEST_F(ConfigTest, FlagsOverrideTheFileAndAWorkersPoolPrestarts) {
  const Config config = Must(
      Load("Pools: {default: {Core-Size: 1, max_size: 9}}\nhandlers: {default: {builtin: echo}}",
           {.overrides = {{"--core-size", {"pools", "default", "core_size"}, "7"}},
            .program = {"cat"},
            .program_is_worker = true}));
  const PoolConfig& pool = config.pools.at("default");
  EXPECT_EQ(pool.core_size, 7);
  EXPECT_EQ(pool.max_size, 9);
  EXPECT_TRUE(pool.prestart);
  EXPECT_TRUE(config.handlers.at("default").is_worker());
}

TEST_F(ConfigTest, WarnsOfAMaxSizeThatCannotBeReached) {
  const std::string pool = "pools: {p: {core_size: 1, max_size: 2, queue_capacity: Unbounded";
  EXPECT_THAT(Must(Load(pool + "}}")).warnings,
              ElementsAre(HasSubstr("t.yaml:1: pools.p.max_size can never be reached")));
  EXPECT_THAT(Must(Load(pool + ", growth: threads_first}}")).warnings, ElementsAre());
  EXPECT_THAT(
      Must(Load("pools: {p: {core_size: 1, max_size: 2, queue_capacity: 1000000}}")).warnings,
      ElementsAre(HasSubstr("max_size can never be reached")));
}

TEST_F(ConfigTest, WarnsOfHttpSettingsThatHaveNoEffect) {
  const Config config = Must(Load(R"(handlers: {h: {
      http: 'http://127.0.0.1/items/{id}', params: {id: }, retry: {codes: [409, 429, 503]}}})"));
  EXPECT_THAT(config.warnings, ElementsAre(HasSubstr("has 409 in")));
}

}  // namespace
}  // namespace threadmill::service
