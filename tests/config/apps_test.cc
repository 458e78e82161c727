// What apps declare, merged with the file.
#include "absl/strings/str_cat.h"
#include "service/config/source_watcher.h"
#include "tests/config/config_fixture.h"

namespace threadmill::service {
namespace {

using std::chrono::seconds;
using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kShop = "apps: {shop: {worker: [cat]}}\n";
constexpr const char* kTwoApps =
    "pools: {other: {}}\napps: {shop: {worker: [cat]}, till: {worker: [cat], pool: other}}\n";

class AppsTest : public ConfigTest {
 protected:
  // Each app of `yaml` declares the same first line.
  static absl::StatusOr<Config> LoadWith(const std::string& yaml, const std::string& first_line) {
    ASSIGN_OR_RETURN(const Config config, Load(yaml));
    Declarations declarations;
    for (const auto& [name, app] : config.apps) {
      ASSIGN_OR_RETURN(declarations[name], Declaration::Parse(first_line));
    }
    return config.with_declarations(declarations);
  }

  static std::string ErrorOf(const std::string& yaml, const std::string& first_line) {
    return MessageOf(LoadWith(yaml, first_line).status());
  }
};

TEST_F(AppsTest, WithPostgresAScheduleInCodeRunsOnEveryReplicaOnlyIfThePoolSaysSo) {
  const std::string yaml = absl::StrCat(kShop, "postgres: {url: 'dbname=a'}\n");
  const std::string code =
      R"({"handlers": [{"name": "a"}], "schedules": [{"name": "a", "handler": "a", "every": "1h"}]})";
  EXPECT_THAT(ErrorOf(yaml, code), HasSubstr("every replica would run it; set pools.default"));
  EXPECT_EQ(ErrorOf(yaml + "pools: {default: {durable: true}}", code), "");
  EXPECT_EQ(ErrorOf(yaml + "pools: {default: {durable: false}}", code), "");
}

TEST_F(AppsTest, AHandlersEntryPrevailsOverItsAppsAndThatOverTheCode) {
  const Config config = Must(LoadWith(
      R"(
      apps: {shop: {worker: [cat], Timeout: 2s, retry: {max_backoff: 9s}}}
      handlers: {a: {app: shop, timeout: 3s, retry: {MAX-ATTEMPTS: 4}}})",
      R"({"handlers": [{"name": "a", "timeout": "1s", "retry": {"max_attempts": 2, "initial_backoff": "5s"}},
                       {"name": "b", "timeout": "1s", "batch": {"size": 8}}]})"));
  const HandlerConfig& a = config.handlers.at("a");
  EXPECT_EQ(a.timeout, seconds(3));
  EXPECT_EQ(a.retry.max_attempts, 4);
  EXPECT_EQ(a.retry.initial_backoff, seconds(5));
  EXPECT_EQ(a.retry.max_backoff, seconds(9));
  EXPECT_EQ(a.content_type, "application/json");
  EXPECT_FALSE(a.retry_neighbours);
  const HandlerConfig& b = config.handlers.at("b");
  EXPECT_EQ(b.timeout, seconds(2));
  EXPECT_EQ(std::get<WorkerConfig>(b.kind).batch_size, 8);
  EXPECT_TRUE(b.retry_neighbours);
  EXPECT_EQ(config.handlers.size(), 2);
  EXPECT_TRUE(config.pools.at("default").prestart);
}

TEST_F(AppsTest, ARemoteAppsFunctionInTheFileExistsBeforeItIsDeclared) {
  const Config config = Must(Load(R"(
      apps: {far: {Remote: yes, lease: 5s, timeout: 2s}}
      handlers: {a: {app: far, batch: {size: 4}}}
      schedules: {s: {every: 1h, handler: a}})"));
  EXPECT_EQ(config.handlers.at("a").timeout, seconds(2));
  EXPECT_EQ(std::get<RemoteConfig>(config.handlers.at("a").kind).batch_size, 4);
  EXPECT_EQ(std::get<RemoteConfig>(config.remote_apps.at("far").kind).lease, seconds(5));
  EXPECT_EQ(config.pools.at("default").max_size, kNoMaxSize);
  EXPECT_EQ(config.schedules.size(), 1);
  EXPECT_THAT(config.warnings, testing::IsEmpty());
  EXPECT_EQ(Must(Load("apps: {near: {remote: false, worker: [cat]}}")).apps.size(), 1);
}

TEST_F(AppsTest, WhatCannotGoWithARemoteAppIsNamed) {
  Write("tokens", "a");
  for (const auto& [yaml, error] : std::vector<std::pair<std::string, std::string>>{
           {"apps: {far: {remote: true, worker: [cat]}}", "worker cannot go with remote"},
           {"apps: {far: {remote: true, lease: 1ms}}", "must be at least 1s"},
           {"{apps: {far: {remote: true}}, handlers: {h: {builtin: echo}}}", "with remote app far"},
           {"{apps: {far: {remote: true}}, pools: {default: {adaptive: true}}}", "needs threads"},
           {"{apps: {far: {remote: true}}, auth: {token_file: tokens}}", "auth.worker_token_file"},
           {"auth: {worker_token_file: tokens}", "needs token_file"},
           {"auth: {token_file: tokens, worker_token_file: tokens}", "shares a token"},
           {"{apps: {far: {remote: true, lease: 5s}}, pools: {default: {durable: true}},"
            " postgres: {url: 'host=h'}}",
            "postgres.lease applies"}}) {
    EXPECT_THAT(MessageOf(Load(yaml).status()), HasSubstr(error)) << yaml;
  }
}

TEST_F(AppsTest, TheFilesConcurrencyAndSchedulesPrevail) {
  const Config config = Must(LoadWith(
      "{apps: {shop: {worker: [cat], concurrency: 2}}, schedules: {s: {every: 1h, handler: a}}}",
      R"({"concurrency": 9, "handlers": [{"name": "a"}],
          "schedules": [{"name": "s", "handler": "a", "cron": "* * * * *"}]})"));
  EXPECT_EQ(std::get<WorkerConfig>(config.handlers.at("a").kind).concurrency, 2);
  EXPECT_EQ(config.schedules.at("s").times.text, "every 1h");
}

TEST_F(AppsTest, AnEntryForAFunctionThatIsGoneIsOnlyAWarning) {
  const Config config =
      Must(LoadWith(absl::StrCat(kShop, "handlers: {a: {app: shop}}"), R"({"handlers": []})"));
  EXPECT_TRUE(config.handlers.empty());
  EXPECT_THAT(
      config.warnings,
      ElementsAre("t.yaml:2: handlers.a is not a function of app shop, so it has no effect"));
}

TEST_F(AppsTest, AMistakeNamesItsPlaceInTheFileOrTheCode) {
  const std::string has_a = R"({"handlers": [{"name": "a"}]})";
  const std::string shop = kShop;
  for (const auto& [yaml, first_line, error] : std::vector<std::array<std::string, 3>>{
           {kTwoApps, has_a, R"(apps shop and till both have "a")"},
           {kTwoApps, R"({"handlers": [], "schedules": [{"name": "s"}]})",
            "the code of app till: schedules.s is in the code of app shop too"},
           {shop + "handlers: {a: {builtin: echo}}", has_a,
            "t.yaml:2: handlers.a is also a function of app shop"},
           {shop + "handlers: {a: {app: till}}", has_a,
            R"(names app "till", which is not among apps)"},
           {shop + "handlers: {a: {app: shop, pool: default}}", has_a,
            "handlers.a.pool is not a key here"},
           {shop + "handlers: {a: {app: shop, batch: {size: 2}}}", has_a,
            "is not declared with batch"},
           {shop + "handlers: {b: {worker: [cat]}}", has_a,
            "is a second worker in pool default, after shop"},
           {"apps: {shop: {command: [cat]}}", has_a, "apps.shop needs a worker"},
           {"apps: {shop: {worker: [cat], batch: {size: 2}}}", has_a, "is not a key of an app"},
           {shop, R"({"handlers": [{"name": "a", "timeout": 5}]})",
            R"(the code of app shop: handlers.a.timeout is "5"; write a duration)"},
           {shop, R"({"handlers": [{"name": "a", "env": {}}]})",
            "handlers.a.env is not a key here"},
           {shop, R"({"handlers": [{"name": "a", "on_end": "b"}]})", R"(names handler "b")"},
           {shop, R"({"handlers": [{"name": "a b"}]})", "is not a name"},
           {shop, R"({"handlers": [{"name": "a"}, {"name": "a"}]})", R"(two handlers named "a")"},
           {shop, R"({"handlers": [3]})", "without a name"},
           {shop, R"({"handlers": {}})", "not a list"},
           {shop, R"({"ready": true})", "is not an app"},
           {shop, R"({"handlers":)" + std::string(200, '[') + std::string(200, ']') + "}",
            "past 128 levels"}}) {
    EXPECT_THAT(ErrorOf(yaml, first_line), HasSubstr(error));
  }
}

TEST_F(AppsTest, TheFlagPicksTheLanguageByTheFilesName) {
  std::filesystem::create_directory("bin");
  for (const char* name : {"bin/node", "bin/python3"})
    std::filesystem::create_symlink("/bin/cat", name);
  const auto command = [](const std::string& reference) {
    const auto config = Load("apps: {main: {env: {PATH: bin}}}", {.app = reference});
    return config.ok() ? std::get<WorkerConfig>(config->apps.at("main").kind).program.arguments
                       : std::vector{MessageOf(config.status())};
  };
  unsetenv("VIRTUAL_ENV");
  EXPECT_THAT(command("tasks.py:app"),
              ElementsAre("python3", "-m", "threadmill.worker", "tasks:app"));
  EXPECT_THAT(command("src/tasks.mjs:app"),
              ElementsAre("node", "--eval", testing::_, "src/tasks.mjs:app"));
  for (const char* wrong : {"tasks", "tasks.mjs", "src/tasks.py:app", "-c:app"})
    EXPECT_THAT(command(wrong), ElementsAre(HasSubstr("write MODULE:NAME")));
}

TEST_F(AppsTest, AnEditIsReportedOnceItHasSettledAndLibrariesAreNotWatched) {
  for (const char* folder : {"shop", ".git", "node_modules", "env"})
    std::filesystem::create_directory(folder);
  Write("env/pyvenv.cfg", "");
  SourceWatcher watcher(Must(Load(kShop)));
  for (const char* file : {".git/a.py", "node_modules/a.js", "env/a.py", "shop/notes.txt"})
    Write(file, "x");
  EXPECT_FALSE(watcher.Poll() || watcher.Poll());
  Write("shop/new.py", "x");
  EXPECT_FALSE(watcher.Poll());
  EXPECT_TRUE(watcher.Poll());
  EXPECT_FALSE(watcher.Poll());
}

}  // namespace
}  // namespace threadmill::service
