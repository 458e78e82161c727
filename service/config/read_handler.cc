#include <algorithm>

#include <re2/re2.h>

#include "absl/strings/match.h"
#include "service/base/text.h"
#include "service/config/code_files.h"
#include "service/config/params.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

// Cutting a connection does not stop the backend's work, so a stopped call is given long.
constexpr std::chrono::minutes kHttpKillGrace(1);

// The keys that each kind of handler has, beside its own name and the common ones.
const std::map<std::string, std::vector<std::string>>& KindKeys() {
  static const std::map<std::string, std::vector<std::string>> kKeys = {
      {"builtin", {}},
      {"command",
       {"params", "kill_grace", "env", "pass_env", "working_dir", "memory_limit", "sandbox",
        "input_file", "output_file", "progress_pattern"}},
      {"worker",
       {"params", "kill_grace", "env", "pass_env", "working_dir", "memory_limit", "sandbox",
        "start_timeout", "surge", "max_tasks", "max_memory", "batch", "concurrency",
        "retry_neighbours"}},
      {"http", {"params", "kill_grace"}},
      {"steps", {"params"}}};
  return kKeys;
}

Section OpenHandler(const Node& node) {
  if (IsFunction(node)) return {node, FunctionKeys()};
  std::vector<std::string> kinds;
  for (const Node& child : node.AsMap()) {
    if (KindKeys().contains(Canonical(child.key))) kinds.push_back(Canonical(child.key));
  }
  if (kinds.size() != 1)
    node.Fail("needs exactly one of command, worker, http, builtin, steps and app");
  std::vector<std::string> keys = {kinds.front(), "pool",         "timeout", "retry",
                                   "breaker",     "content_type", "on_end",  "redeliver"};
  const std::vector<std::string>& own = KindKeys().at(kinds.front());
  keys.insert(keys.end(), own.begin(), own.end());
  return {node, keys};
}

ParamConfig ReadParam(const Node& node) {
  static const RE2 kName(R"([A-Za-z_][\w.-]{0,62})");
  if (!RE2::FullMatch(node.key, kName)) {
    node.Fail("is not a param's name; use a letter or _, then up to 62 letters, digits, _, . or -");
  }
  const Section section(node, {"pattern", "default", "allow_leading_dash"});
  ParamConfig param;
  if (const Node* value = section["allow_leading_dash"]) param.allow_leading_dash = value->AsBool();
  if (const Node* value = section["pattern"]) param.pattern = value->AsText();
  const RE2 pattern(param.pattern, RE2::Quiet);
  if (!pattern.ok()) section["pattern"]->Fail("is not an RE2 pattern: ", pattern.error());
  if (const Node* value = section["default"]) {
    param.default_value = value->AsText();
    if (!RE2::FullMatch(value->text, pattern)) {
      value->Fail("is ", Quoted(value->text), ", which does not match the pattern");
    }
  }
  return param;
}

RetryConfig ReadRetry(const Node& node) {
  const Section section(node, {"max_attempts", "initial_backoff", "max_backoff", "codes"});
  RetryConfig retry;
  if (const Node* value = section["max_attempts"]) retry.max_attempts = value->AsInt(1);
  if (const Node* value = section["max_backoff"]) retry.max_backoff = value->AsDuration();
  if (const Node* value = section["initial_backoff"]) {
    retry.initial_backoff = value->AsDuration();
    if (section["max_backoff"] == nullptr) {
      retry.max_backoff = std::max(retry.max_backoff, retry.initial_backoff);
    } else if (retry.initial_backoff > retry.max_backoff) {
      value->Fail("is above max_backoff; lower it or raise max_backoff");
    }
  }
  if (const Node* value = section["codes"]) {
    for (const Node& code : value->AsList()) retry.codes.push_back(code.AsInt(1, 599));
  }
  return retry;
}

BreakerConfig ReadBreaker(const Node& node) {
  const Section section(node, {"failures", "probe_every"});
  BreakerConfig breaker = {.failures = 5};
  if (const Node* value = section["failures"]) breaker.failures = value->AsInt(1);
  if (const Node* value = section["probe_every"]) breaker.probe_every = value->AsPositiveDuration();
  return breaker;
}

std::string ReadMediaType(const Node& node) {
  static const RE2 kShape(R"([\w.+-]+/[\w.+-]+( *;[ -~]*)?)");
  if (!RE2::FullMatch(node.AsText(), kShape)) {
    node.Fail("is ", Quoted(node.text), "; write a media type, such as image/png");
  }
  return node.text;
}

std::string ReadFileName(const Node* node, const Section& handler) {
  if (node == nullptr) return {};
  if (handler["working_dir"] != nullptr) {
    node->Fail("cannot go with working_dir, since the command then gets a folder of its own");
  }
  if (!StaysInFolder(node->AsText())) {
    node->Fail("is ", Quoted(node->text), "; it must name a file inside the command's folder");
  }
  return node->text;
}

std::string ReadProgressPattern(const Node* node) {
  if (node == nullptr) return {};
  const RE2 pattern(node->AsText(), RE2::Quiet);
  if (!pattern.ok()) node->Fail("is not an RE2 pattern: ", pattern.error());
  if (const int groups = pattern.NumberOfCapturingGroups(); groups != 1 && groups != 2) {
    node->Fail("has ", groups, " groups; it needs one, a percentage, or two, done and total");
  }
  return node->text;
}

CommandConfig ReadCommand(const Node& node, const Section& handler, Sources& sources) {
  return {.program = ReadProgram(node, handler, sources),
          .input_file = ReadFileName(handler["input_file"], handler),
          .output_file = ReadFileName(handler["output_file"], handler),
          .progress_pattern = ReadProgressPattern(handler["progress_pattern"])};
}

// A client that leaves a param out should not be blamed for its default.
void CheckDefaults(const auto& kind, const ParamConfigs& declared, const Node& node) {
  StringMap values;
  for (const auto& [name, param] : declared) values[name] = param.default_value.value_or("x");
  const absl::Status fit = Params(declared).Expand(kind, values).status();
  if (!fit.ok()) node.Fail("cannot run with its defaults; ", fit.message());
}

void CheckHttp(const HandlerConfig& config, const Node& node, std::vector<std::string>& warnings) {
  const auto& http = std::get<HttpConfig>(config.kind);
  const std::string origin =
      http.url.substr(0, http.url.find_first_of("/?#", http.url.find("//") + 2));
  for (const auto& [name, param] : config.params) {
    if (!absl::StrContains(origin, "{" + name + "}")) continue;
    node.Fail("has {", name, "} before its URL's path; a client may not choose the host");
  }
  CheckDefaults(http, config.params, node);
  for (const int code : config.retry.codes) {
    if (IsRetryableStatus(code)) continue;
    warnings.push_back(node.Describe(absl::StrCat(
        "has ", code, " in retry.codes, but no 4xx other than 408 and 429 is ever retried")));
  }
}

// For a `WorkerConfig` or a `RemoteConfig`.
void ReadBatch(const Node& node, auto& worker) {
  const Section batch(node, {"size", "wait"});
  if (batch["size"] == nullptr) node.Fail("needs a size, as in batch: {size: 32}");
  worker.batch_size = batch["size"]->AsInt(1, 4096);
  if (const Node* wait = batch["wait"]) worker.batch_wait = wait->AsDuration();
}

WorkerConfig ReadWorker(const Node& node, const Section& handler, Sources& sources) {
  WorkerConfig worker = {.program = ReadProgram(node, handler, sources)};
  // Python would keep one task's prints in its buffer, and write them during a later task.
  worker.program.environment.try_emplace("PYTHONUNBUFFERED", "1");
  worker.code_paths = ResolveCode(worker.program);
  if (const Node* value = handler["surge"]) worker.surge = value->AsInt(0, 1024);
  if (const Node* value = handler["max_memory"]) {
    worker.max_memory = value->AsSize(kMiB);
    if (worker.program.memory_limit > 0 && worker.max_memory >= worker.program.memory_limit) {
      value->Fail("is not below memory_limit, so the worker would fail first; lower it");
    }
  }
  if (const Node* value = handler["max_tasks"]) worker.max_tasks = value->AsInteger(0);
  if (const Node* value = handler["start_timeout"])
    worker.start_timeout = value->AsPositiveDuration();
  if (const Node* value = handler["concurrency"]) worker.concurrency = value->AsInt(1, 65'536);
  if (const Node* value = handler["batch"]) {
    if (worker.concurrency > 1) value->Fail("cannot go with concurrency; choose one");
    ReadBatch(*value, worker);
  }
  return worker;
}

// The keys that do not depend on the handler's kind.
HandlerConfig ReadCommonKeys(const Section& handler) {
  HandlerConfig config;
  if (const Node* value = handler["pool"]) config.pool = value->AsText();
  if (const Node* value = handler["timeout"]) config.timeout = value->AsDuration();
  if (handler["http"] != nullptr) config.kill_grace = kHttpKillGrace;
  if (const Node* value = handler["kill_grace"]) config.kill_grace = value->AsDuration();
  if (const Node* value = handler["retry"]) config.retry = ReadRetry(*value);
  if (const Node* value = handler["breaker"]) config.breaker = ReadBreaker(*value);
  if (const Node* value = handler["content_type"]) config.content_type = ReadMediaType(*value);
  if (const Node* value = handler["on_end"]) config.on_end = ReadFollowUp(*value);
  if (const Node* value = handler["params"]) {
    for (const Node& param : value->AsMap()) config.params[param.key] = ReadParam(param);
  }
  return config;
}

HandlerConfig ReadRemoteApp(const Node& node) {
  for (const char* key : {"worker", "concurrency", "env", "sandbox"}) {
    if (const Node* value = node.Find(key))
      value->Fail("cannot go with remote, since remote workers are started elsewhere; remove it");
  }
  const Section section(
      node, {"remote", "pool", "lease", "timeout", "kill_grace", "retry", "breaker", "on_end",
             "redeliver", "retry_neighbours", "params", "forks_to"});
  HandlerConfig app = ReadCommonKeys(section);
  auto& remote = app.kind.emplace<RemoteConfig>();
  if (const Node* lease = section["lease"]) remote.lease = ReadLease(*lease);
  if (const Node* handlers = section["forks_to"]) {
    for (const Node& name : handlers->AsList()) remote.forks_to.insert(name.AsText());
  }
  return app;
}

}  // namespace

const std::vector<std::string>& FunctionKeys() {
  static const std::vector<std::string> kKeys = {
      "app",       "timeout",          "kill_grace", "retry", "breaker",     "on_end",
      "redeliver", "retry_neighbours", "params",     "batch", "content_type"};
  return kKeys;
}

HandlerConfig ReadHandler(const Node& node, Sources& sources, std::vector<std::string>& warnings) {
  const Section handler = OpenHandler(node);
  HandlerConfig config = ReadCommonKeys(handler);
  if (const Node* command = handler["command"]) {
    config.kind = ReadCommand(*command, handler, sources);
    CheckDefaults(std::get<CommandConfig>(config.kind), config.params, node);
  } else if (const Node* worker = handler["worker"]) {
    config.kind = ReadWorker(*worker, handler, sources);
  } else if (const Node* http = handler["http"]) {
    config.kind = ReadHttp(*http, sources);
    CheckHttp(config, node, warnings);
  } else if (handler["steps"] != nullptr) {
    config.kind = ReadSteps(handler);
  } else {
    config.kind = handler["builtin"]->AsEnum<Builtin>({"echo", "sleep"});
  }
  return config;
}

HandlerConfig ReadApp(Node node, Sources& sources, std::vector<std::string>& warnings) {
  const bool is_remote = IsRemote(node);
  if (!is_remote && node.Find("worker") == nullptr) {
    node.Fail(R"(needs a worker, as in worker: [python3, -m, threadmill.worker, "tasks:app"], )",
              "or remote: true");
  }
  for (const char* key : {"app", "batch", "content_type"}) {
    if (const Node* value = node.Find(key)) value->Fail("is not a key of an app; remove it");
  }
  if (is_remote) return ReadRemoteApp(node);
  std::erase_if(node.children, [](const Node& entry) { return Canonical(entry.key) == "remote"; });
  HandlerConfig app = ReadHandler(node, sources, warnings);
  app.params.clear();  // Its functions have them, so that a change restarts no worker.
  std::get<WorkerConfig>(app.kind).is_app = true;
  return app;
}

HandlerConfig ReadFunction(const Node& node, const HandlerConfig& app) {
  const Section function = OpenHandler(node);
  HandlerConfig config = ReadCommonKeys(function);
  config.pool = app.pool;
  if (function["content_type"] == nullptr) config.content_type = kJsonType;
  if (app.is_remote()) {
    auto& remote = config.kind.emplace<RemoteConfig>(std::get<RemoteConfig>(app.kind));
    if (const Node* value = function["batch"]) ReadBatch(*value, remote);
    return config;
  }
  WorkerConfig worker = std::get<WorkerConfig>(app.kind);
  if (const Node* value = function["batch"]) ReadBatch(*value, worker);
  // A concurrent worker is sent single requests, and gathers its batches itself.
  if (worker.concurrency > 1) worker.batch_size = 0;
  config.kind = std::move(worker);
  return config;
}

void ReadPoolDependentKeys(const Node& node, const PoolConfig& pool, HandlerConfig& config) {
  const Section handler = OpenHandler(node);
  const Node* const redeliver = handler["redeliver"];
  config.redeliver = redeliver != nullptr ? redeliver->AsBool() : pool.durable;
  // A batch is taken to be safe to repeat.
  const Node* const value = handler["retry_neighbours"];
  config.retry_neighbours =
      value != nullptr ? value->AsBool() : handler["batch"] != nullptr || config.redeliver;
}

}  // namespace threadmill::service
