#include "service/config/load.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include <re2/re2.h>

#include "service/base/text.h"
#include "service/config/node.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

// A reply holds the output, and protobuf stops at 2 GiB.
constexpr std::int64_t kLargestMessage = kGiB;

// The app that `--app` stands for.
constexpr const char* kAppOfFlag = "main";

Node& Clear(Node& node, Node::Kind kind, const std::string& origin) {
  return node = {.kind = kind, .key = node.key, .path = node.path, .origin = origin};
}

void SetWords(Node& node, const std::vector<std::string>& words, const std::string& origin) {
  Clear(node, Node::Kind::kList, origin);
  for (const std::string& word : words) {
    node.children.push_back(
        {.kind = Node::Kind::kScalar, .path = node.path, .origin = origin, .text = word});
  }
}

void ApplyFlags(const ConfigInput& input, Node& root) {
  if (!input.program.empty()) {
    Node& handler =
        Clear(root.Entry("handlers").NamedEntry(kDefaultName), Node::Kind::kMap, "command line");
    SetWords(handler.Entry(input.program_is_worker ? "worker" : "command"), input.program,
             handler.origin);
  }
  if (!input.app.empty())
    SetWords(root.Entry("apps").NamedEntry(kAppOfFlag).Entry("worker"), CommandOfApp(input.app),
             "--app");
  for (const Override& flag : input.overrides) {
    Node* node = &root;
    for (const std::string& key : flag.path) {
      if (node->Is("none")) Clear(*node, Node::Kind::kNull, flag.flag);
      node = key == kDefaultName ? &node->NamedEntry(key) : &node->Entry(key);
    }
    Clear(*node, Node::Kind::kScalar, flag.flag).text = flag.value;
  }
}

std::string ReadSpoolDir(const Node* node) {
  const char* const temporary = std::getenv("TMPDIR");
  if (node == nullptr) return temporary == nullptr || *temporary == '\0' ? "/tmp" : temporary;
  std::error_code ignored;
  if (!std::filesystem::is_directory(node->AsText(), ignored) ||
      access(node->text.c_str(), W_OK) != 0) {
    node->Fail("is ", Quoted(node->text), ", which is not a folder that the server may write to");
  }
  return node->text;
}

Limits ReadLimits(const Node& node) {
  const Section section(node, {"payload_size", "output_size", "pending_size", "pending_count",
                               "stream_size", "spool_size"});
  Limits limits;
  if (const Node* value = section["payload_size"])
    limits.payload_size = value->AsSize(0, kLargestMessage);
  if (const Node* value = section["output_size"])
    limits.output_size = value->AsSize(0, kLargestMessage);
  if (const Node* value = section["pending_size"]) limits.pending_size = value->AsSize(1);
  if (const Node* value = section["pending_count"]) limits.pending_count = value->AsInteger(1);
  if (const Node* value = section["stream_size"]) limits.stream_size = value->AsSize(0);
  if (const Node* value = section["spool_size"]) limits.spool_size = value->AsSize(0);
  return limits;
}

Retention ReadRetention(const Node& node) {
  const Section section(node, {"age", "failed_age", "request_id_age", "request_id_count", "count",
                               "size", "disk_size"});
  Retention retention;
  if (const Node* value = section["age"])
    retention.failed_age = retention.age = value->AsDuration();
  if (const Node* value = section["failed_age"]) retention.failed_age = value->AsDuration();
  if (const Node* value = section["request_id_age"]) retention.request_id_age = value->AsDuration();
  if (const Node* value = section["request_id_count"])
    retention.request_id_count = value->AsInteger(0);
  if (const Node* value = section["count"]) retention.count = value->AsInteger(0);
  if (const Node* value = section["size"]) retention.size = value->AsSize(0);
  if (const Node* value = section["disk_size"]) retention.disk_size = value->AsSize(0);
  return retention;
}

void CheckPoolOf(const Node& node, const HandlerConfig& handler, const Config& config) {
  if (!config.pools.contains(handler.pool))
    node.Fail("names pool ", Quoted(handler.pool), ", but the pools are ", JoinKeys(config.pools));
  for (const auto& [name, app] : config.remote_apps) {
    if (app.pool == handler.pool)
      node.Fail("is in pool ", app.pool, " with remote app ", name,
                "; give either a pool of its own");
  }
  if ((handler.is_worker() || handler.is_remote()) && !config.WorkerOf(handler.pool).empty()) {
    node.Fail("is a second worker in pool ", handler.pool, ", after ",
              config.WorkerOf(handler.pool), "; give it a pool of its own");
  }
}

// Takes out of `handlers` the entries for functions that no app has declared. A rollout may remove
// a function, so such an entry is no error. A remote app's entries stay, so that it can be given
// tasks before any worker has connected.
void DropUndeclared(Node& handlers, const Node& apps, const Declarations& declarations,
                    std::vector<std::string>& warnings) {
  std::erase_if(handlers.children, [&](const Node& node) {
    if (!IsFunction(node)) return false;
    const std::string& app = node.Find("app")->AsText();
    const auto found = std::ranges::find(apps.AsMap(), app, &Node::key);
    if (found == apps.children.end())
      node.Fail("names app ", Quoted(app), ", which is not among apps");
    if (IsRemote(*found)) return false;
    if (declarations.contains(app) && declarations.at(app)->Has(node.key)) return false;
    warnings.push_back(node.Describe("is not a function of app " + app + ", so it has no effect"));
    return true;
  });
}

HandlerConfig ReadFunctionOf(const std::string& app, const Node& node, const Config& config) {
  const auto found = config.declarations.find(app);
  const DeclaredFunction declared =
      found != config.declarations.end() && found->second->Has(node.key)
          ? found->second->functions.at(node.key)
          : DeclaredFunction();
  HandlerConfig function =
      ReadFunction(node, (config.apps.contains(app) ? config.apps : config.remote_apps).at(app));
  function.function = {app, declared.description, declared.input_schema, declared.output_schema};
  if (auto* remote = std::get_if<RemoteConfig>(&function.kind))
    remote->takes_files = declared.takes_files;
  return function;
}

void ReadPoolsAndHandlers(const Section& top, Sources& sources, Config& config) {
  const Node& pools = *top["pools"];
  const Node& handlers = *top["handlers"];
  for (const Node& pool : pools.AsMap()) config.pools[ReadName(pool)] = {};
  for (const Node& node : top["apps"]->AsMap()) {
    const HandlerConfig app = ReadApp(node, sources, config.warnings);
    CheckPoolOf(node, app, config);
    (app.is_remote() ? config.remote_apps : config.apps)[ReadName(node)] = app;
  }
  for (const Node& node : handlers.AsMap()) {
    HandlerConfig handler;
    if (IsFunction(node)) {
      handler = ReadFunctionOf(node.Find("app")->text, node, config);
    } else {
      handler = ReadHandler(node, sources, config.warnings);
      CheckPoolOf(node, handler, config);
    }
    config.handlers[ReadName(node)] = handler;
  }
  for (const Node& pool : pools.AsMap())
    config.pools[pool.key] = ReadPool(pool, top["postgres"] != nullptr, config);
  for (const Node& node : handlers.AsMap()) {
    HandlerConfig& handler = config.handlers.at(node.key);
    ReadPoolDependentKeys(node, config.pools.at(handler.pool), handler);
  }
  if (config.handlers.empty() && top["apps"]->children.empty()) {
    config.handlers = {{kDefaultName, {.kind = Builtin::kEcho}},
                       {"echo", {.kind = Builtin::kEcho}},
                       {"sleep", {.kind = Builtin::kSleep}}};
    for (auto& [name, handler] : config.handlers)
      handler.redeliver = config.pools.at(kDefaultName).durable;
  }
}

void ReadJobs(const Section& top, Config& config) {
  CheckFollowUps(*top["handlers"], config);
  CompleteSteps(*top["handlers"], config);
  for (const Node& node : top["schedules"]->AsMap())
    config.schedules.emplace(ReadName(node), ReadSchedule(node, config));
}

Config ReadConfig(Node root, const ConfigInput& input, Sources& sources,
                  const Declarations& declarations) {
  Config config = {.declarations = declarations};
  root.Entry("pools").NamedEntry(kDefaultName);
  for (const char* key : {"apps", "handlers", "schedules"}) root.Entry(key).AsMap();
  for (const auto& [app, declaration] : declarations) MergeDeclaration(app, *declaration, root);
  DropUndeclared(root.Entry("handlers"), root.Entry("apps"), declarations, config.warnings);
  InheritFromApps(root);
  // A place for anchors, as in Compose files.
  std::erase_if(root.children,
                [](const Node& node) { return Canonical(node.key).starts_with("x_"); });
  const Section top(root, {"listen",
                           "metrics_listen",
                           "http_listen",
                           "http_origins",
                           "http_hosts",
                           "http_idle_timeout",
                           "drain_timeout",
                           "log_tasks",
                           "max_connection_age",
                           "max_connection_age_grace",
                           "tls",
                           "auth",
                           "spool_dir",
                           "data_dir",
                           "limits",
                           "retention",
                           "postgres",
                           "pools",
                           "apps",
                           "handlers",
                           "schedules",
                           "tracing"});
  ReadServer(top, sources, config);
  config.spool_dir = ReadSpoolDir(top["spool_dir"]);
  if (const Node* node = top["limits"]) config.limits = ReadLimits(*node);
  if (const Node* node = top["retention"]) config.retention = ReadRetention(*node);
  ReadPoolsAndHandlers(top, sources, config);
  CompleteClients(top["auth"], config);
  config.data_dir = ReadDataDir(top["data_dir"], input, config);
  ReadPostgres(top["postgres"], *top["pools"], sources, config);
  // Follow-ups, steps and schedules may name functions that are not known yet.
  const auto is_declared = [&](const auto& app) { return declarations.contains(app.first); };
  if (std::ranges::all_of(config.apps, is_declared)) ReadJobs(top, config);
  config.tracing = ReadTracing(top["tracing"], sources, config.warnings);
  CompleteRemoteApps(*top["apps"], config);
  if (!input.app.empty())
    PassEnvironment(sources, config,
                    std::get<WorkerConfig>(config.apps.at(kAppOfFlag).kind).program);
  CompleteSandboxes(top, sources, config);
  return config;
}

}  // namespace

const std::string& ReadName(const Node& node) {
  static const RE2 kName(R"(\w[\w.-]{0,62})");
  if (!RE2::FullMatch(node.key, kName)) {
    node.Fail("is not a name; use up to 63 letters, digits, _, . or -");
  }
  return node.key;
}

absl::StatusOr<Config> LoadConfig(const ConfigInput& input, Sources& sources,
                                  const Declarations& declarations) {
  try {
    Node root = {.origin = "command line"};
    if (!input.file.empty()) {
      const absl::StatusOr<std::string> text = sources.Read(input.file);
      if (!text.ok()) return Invalid(text.status().message());
      root = ParseYaml(*text, input.file);
    }
    ApplyFlags(input, root);
    Config config = ReadConfig(std::move(root), input, sources, declarations);
    if (config.apps.empty() && config.remote_apps.empty()) return config;
    config.with_declarations = [input, sources](const Declarations& others) {
      Sources remembered = sources;
      return LoadConfig(input, remembered, others);
    };
    return config;
  } catch (const ConfigError& error) {
    return Invalid(error.what());
  }
}

}  // namespace threadmill::service
