#include <initializer_list>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/config/config_fixture.h"

namespace threadmill::service {
namespace {

class ConfigErrorTest : public ConfigTest {
 protected:
  struct Mistake {
    const char* yaml;
    const char* message;
  };

  // Each mistake stands on the line after `before`.
  static void ExpectErrors(const char* before, std::initializer_list<Mistake> mistakes) {
    for (const Mistake& mistake : mistakes) {
      EXPECT_THAT(Load(absl::StrCat(before, mistake.yaml)),
                  test::FailsWith(absl::StatusCode::kInvalidArgument, mistake.message));
    }
  }
};

TEST_F(ConfigErrorTest, AJobThatCouldNotRunIsNamed) {
  ExpectErrors("schedules:\n  s: ",
               {
                   {"{}", "t.yaml:2: schedules.s needs exactly one of cron and every"},
                   {"{every: 999ms}", "must be at least 1s"},
                   {"{every: 1h, time_zone: UTC}", "cannot go with every"},
                   {"{cron: '0 0 30 2 *'}", "a time that never comes"},
                   {"{cron: '0 0 * * * *'}", "write a minute, hour, day, month and weekday"},
                   {"{cron: '0 24 * * *'}", "has \"24\" as its hour"},
                   {"{cron: '5/2 * * * *'}", "has \"5/2\" as its minute"},
                   {"{cron: '@daily', time_zone: Europe/Atlantis}", "not in the system's tzdata"},
                   {"{cron: '@daily', handler: gone}", "names handler \"gone\""},
                   {"{cron: '@daily', params: {a: b}}", "cannot run default"},
               });
  ExpectErrors("handlers:\n  b: {builtin: echo, on_end: a}\n  a: ",
               {
                   {"{builtin: echo, on_end: b}", "would never stop: b -> a -> b"},
                   {"{builtin: echo, on_end: c}", "names handler \"c\""},
                   {"{builtin: echo, on_end: {handler: b, states: [running]}}", "succeeded"},
                   {"{http: {url: 'http://a', signing_secret: short}}", "must be whsec_"},
               });
}

TEST_F(ConfigErrorTest, StepsThatCouldNotRunAreNamed) {
  ExpectErrors("handlers:\n  b: {steps: [a]}\n  c: {command: [cat], params: {p: {}}}\n  a: ",
               {
                   {"{steps: []}", "t.yaml:4: handlers.a.steps is empty"},
                   {"{steps: [d]}", "names handler \"d\""},
                   {"{steps: [c]}", "needs param p; add it to the params of the steps handler"},
                   {"{steps: [b]}", "has steps that lead back to it"},
                   {"{steps: [c], timeout: 1s}", "set it on the handler of each step"},
               });
}

TEST_F(ConfigErrorTest, AMistakeInTheFileNamesItsLine) {
  ExpectErrors(
      "\n", {
                {"pools: [", "not valid YAML"},
                {"pools:\n\ta: {}", "the line has a tab where YAML needs plain spaces"},
                {"pools:\n\u00a0\u00a0a: {}", "the line has a no-break space"},
                {"pools:\n  a:\u00a0{}", "the line has a no-break space"},
                {"just words", "t.yaml:2: the file must be a map"},
                {"pool: {}", "t.yaml:2: pool is not a key here; the keys are listen,"},
                {"pools:\npools:", "t.yaml:3: pools is a duplicate key; the first is at t.yaml:2"},
                {"pools:\nPools:", "t.yaml:3: Pools is a duplicate key; the first is at t.yaml:2"},
                {"pools:\n---\nhandlers:", "t.yaml:4: the file has a second document"},
                {"pools: &a {b: *a}", "is nested too deeply"},
                {"pools: {a b: }", "t.yaml:2: pools.a b is not a name"},
                {"listen: !env ADDRESS", "t.yaml:2: listen has the tag \"!env\""},
                {"listen: 50051", "listen is \"50051\"; write HOST:PORT"},
                {"listen: 127.0.0.1:65536", "write HOST:PORT"},
                {"listen: 0.0.0.0:1", "listen is beyond loopback"},
                {"metrics_listen: unix:m", "metrics_listen must be HOST:PORT"},
                {"listen: 127.0.0.1:9464", "t.yaml:2: listen is 127.0.0.1:9464, but listen and"},
                {"http_listen: 127.0.0.1:50051", "but listen and http_listen need a port each"},
                {"http_origins: ['*']", "write one origin, such as https://app.example"},
                {"http_hosts: ['http://a']", "write one host's name"},
                {"http_idle_timeout: 75", "http_idle_timeout is \"75\""},
                {"drain_timeout:", "drain_timeout has no value"},
                {"limits: {payload_size: 2GiB}", "payload_size is \"2GiB\"; it must be at most"},
                {"limits: {output_size: 64Q}", "output_size is \"64Q\"; write a size in"},
                {"\"\\e[2J\": 1", "\\u001b[2J is not a key"},
            });
}

TEST_F(ConfigErrorTest, AMistakeInAPoolSaysWhatIsAllowed) {
  ExpectErrors(
      "pools:\n  p:\n    ",
      {
          {"core_size: 4\n    max_size: 2", "t.yaml:4: pools.p.max_size is 2, below core_size 4"},
          {"core_size: -1", "t.yaml:3: pools.p.core_size is -1; it must be at least 0"},
          {"rate: 100", "t.yaml:3: pools.p.rate is \"100\"; write a count for a second, a minute"},
          {"rate: 5/ms", "such as 100/s, 500/m or 1000/h"},
          {"rate: 0/s", "would start nothing; write none for no limit, or pause the pool"},
          {"max_running: 0", "max_running is 0; it must be at least 1, or the word none"},
          {"max_queue_delay: 0s", "must be above 0, or the word none"},
          {"prefetch: 5", "t.yaml:3: pools.p.prefetch needs a durable pool"},
          {"prefetch: 5000", "pools.p.prefetch is 5000; it must be at most 4096"},
          {"burst: 5", "pools.p.burst needs a rate"},
          {"rejection: caller_runs\n    rate: 1/s",
           "t.yaml:4: pools.p.rate cannot go with rejection: caller_runs"},
          {"queue_capacity: 0\n    max_running: 1",
           "max_running needs a queue for tasks to wait in"},
          {"per_key:\n      rate: 1/s", "t.yaml:4: pools.p.per_key.rate needs queue_order: fair"},
          {"per_key: {burst: 2}", "the keys are max_running, max_queued, rate"},
          {"adaptive: true\n    growth: queue_first",
           "t.yaml:4: pools.p.growth cannot be queue_first"},
          {"core_size: 1.5", "it must be a whole number"},
          {"max_size: 99999999999", "it must be at most 2147483647"},
          {"keep_alive: 60", "keep_alive is \"60\"; write a duration with units"},
          {"keep_alive: -1s", "write a duration with units"},
          {"keep_alive: 1m30", "write a duration with units"},
          {"keep_alive: 9999h", "the longest duration is"},
          {"{keep_alive: 0s, allow_core_timeout: true}", "needs a keep_alive above 0"},
          {"prestart: maybe", "it must be true or false"},
          {"queue_capacity: -1", "it must be at least 0, or the word unbounded"},
          {"rejection: drop", "choose from abort, caller_runs, discard, discard_oldest, block"},
      });
}

TEST_F(ConfigErrorTest, AMistakeInAHandlerSaysWhatToDo) {
  Write("plain", "two\nlines\n");
  ExpectErrors(
      "handlers:\n  h: ",
      {
          {"{timeout: 1s}", "t.yaml:2: handlers.h needs exactly one of"},
          {"{command: cat, builtin: echo}", "needs exactly one of"},
          {"{command: []}", "handlers.h.command is empty"},
          {"{command: [no-such-program]}", "\"no-such-program\", a program that is not on PATH"},
          {"{command: gzip -9}", "no shell splits it"},
          {"{command: ./plain}", "is not executable"},
          {"{command: [echo, {width}]}", "command[1] must be a single value; quote"},
          {"{command: cat, max_tasks: 1}", "max_tasks is not a key here"},
          {"{command: cat, pool: gpu}", "names pool \"gpu\", but the pools are default"},
          {"{command: cat, working_dir: plain}", "which is not a folder"},
          {"{command: cat, working_dir: ., input_file: a}", "cannot go with working_dir"},
          {"{command: cat, output_file: ../a}", "must name a file inside"},
          {"{command: cat, input_file: /a}", "must name a file inside"},
          {"{command: cat, memory_limit: 512}", "it must be at least"},
          {"{command: cat, env: {A=B: c}}", "is not a variable's name"},
          {"{command: cat, env: {A: {env: NOT_SET_ANYWHERE}}}", "which is not set"},
          {"{command: cat, env: {A: {file: gone}}}", "env.A.file cannot be read: gone"},
          {"{command: cat, params: {w: {pattern: '('}}}", "is not an RE2 pattern"},
          {"{command: cat, params: {w: {pattern: a, default: ab}}}", "does not match"},
          {"{command: [echo, '{x}'], params: {x: {default: -1}}}", "cannot run with its defaults"},
          {"{command: cat, input_file: '{x}', params: {x: {default: a/b}}}", "holds a /"},
          {"{command: cat, retry: {initial_backoff: 2s, max_backoff: 1s}}", "above max_backoff"},
          {"{worker: cat, start_timeout: 0s}", "must be above 0"},
          {"{command: cat, content_type: png}", "write a media type"},
          {"{worker: cat, surge: -1}", "surge is -1; it must be at least 0"},
          {"{worker: cat, max_memory: 1GiB, memory_limit: 1GiB}", "is not below memory_limit"},
          {"{command: cat, breaker: {failures: 0}}", "it must be at least 1"},
          {"{command: cat, breaker: {probe_every: 0s}}", "probe_every must be above 0"},
          {"{worker: cat}\n  i: {worker: cat}", "handlers.i is a second worker in pool default"},
          {"{worker: cat}\npools: {default: {rejection: caller_runs}}", "cannot be caller_runs"},
          {"{http: 'http://a{x}/', params: {x: }}", "handlers.h"},
          {"{http: 'http://127.0.0.1/{x}', params: {x: {default: ..}}}", "with its defaults"},
          {"{http: 'file:///a'}", "must begin with http://"},
          {"{http: {url: 'http://127.0.0.1', method: 'A B'}}", "not an HTTP method"},
          {"{http: {url: 'http://127.0.0.1', headers: {A: {file: plain}}}}", "holds a line break"},
          {"{http: {url: 'http://127.0.0.1', headers: {A: b, a: c}}}", "is a duplicate key"},
          {"{http: {url: 'http://127.0.0.1', ca_file: gone}}", "ca_file cannot be read"},
          {"{http: {url: 'http://127.0.0.1', ca_file: plain}}", "ca_file holds no certificate"},
      });
}

TEST_F(ConfigErrorTest, AFileThatWasTruncatedIsNotTakenForTheDefaults) {
  ExpectErrors("", {{"", "t.yaml is empty"}});
}

TEST_F(ConfigErrorTest, AnchorsThatMultiplyAreStopped) {
  std::string yaml = "x-0: &a0 [a, a]\n";
  for (int i = 1; i < 30; ++i) {
    absl::StrAppend(&yaml, "x-", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
  }
  ExpectErrors("", {{yaml.c_str(), "past 100000 values"}});
}

}  // namespace
}  // namespace threadmill::service
