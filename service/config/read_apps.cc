// Merges what an app declares into the file's tree, so that the same readers check both.
#include <algorithm>

#include <nlohmann/json.hpp>

#include "service/base/text.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

// Fills in `node`, whose key, path and origin are set. `Declaration::Parse` limits the depth.
Node NodeOf(const nlohmann::json& value, Node node) {  // NOLINT(misc-no-recursion)
  if (value.is_null()) return node;
  if (value.is_primitive()) {
    node.kind = Node::Kind::kScalar;
    node.text = value.is_string() ? value.get<std::string>() : value.dump();
    return node;
  }
  node.kind = value.is_array() ? Node::Kind::kList : Node::Kind::kMap;
  for (const auto& item : value.items()) {
    Node child = {.key = item.key(), .path = node.PathTo(item.key()), .origin = node.origin};
    node.children.push_back(NodeOf(item.value(), std::move(child)));
  }
  return node;
}

std::string OriginOf(const std::string& app) { return "the code of app " + app; }

// What `app` declares for the entry of `parent` with that name.
Node Declared(const std::string& app, const Node& parent, const std::string& name,
              const std::string& json) {
  return NodeOf(nlohmann::json::parse(json),
                {.key = name, .path = parent.PathTo(name), .origin = OriginOf(app)});
}

// Gives `settings` each key of `defaults` that it lacks, also within `retry`, `breaker` and
// `batch`.
void FillIn(Node& settings, const Node& defaults) {  // NOLINT(misc-no-recursion)
  for (const Node& entry : defaults.AsMap()) {
    const std::string key = Canonical(entry.key);
    if (settings.Find(key) == nullptr) {
      settings.AsMap();
      settings.kind = Node::Kind::kMap;
      settings.children.push_back(entry);
    } else if (key == "retry" || key == "breaker" || key == "batch") {
      FillIn(settings.Entry(key), entry);
    }
  }
}

// The keys of an app that apply to each of its functions.
Node SharedSettings(Node app) {
  std::erase_if(app.children, [](const Node& entry) {
    return std::ranges::count(FunctionKeys(), Canonical(entry.key)) == 0;
  });
  return app;
}

void CheckBatch(const Node& given, const Node& declared, const Node& app) {
  const Node* const batch = given.Find("batch");
  if (batch == nullptr) return;
  if (declared.Find("batch") == nullptr)
    batch->Fail("is for a function that takes a list, and this one is not declared with batch");
  const Node* const concurrency = app.Find("concurrency");
  if (concurrency != nullptr && concurrency->AsInteger(1) > 1)
    batch->Fail("cannot go with the app's concurrency, under which the code's own batch applies");
}

void MergeFunction(const Node& app, const Node& declared, Node& handlers) {
  if (std::ranges::count(handlers.AsMap(), declared.key, &Node::key) == 0) {
    Node& added = handlers.NamedEntry(declared.key);
    added.origin = declared.origin;
    added.children = {Declared(app.key, added, "app", JsonString(app.key))};
    added.kind = Node::Kind::kMap;
  }
  Node& handler = handlers.NamedEntry(declared.key);
  if (!IsFunction(handler))
    handler.Fail("is also a function of app ", app.key, "; rename one, or add app: ", app.key);
  if (const std::string& owner = handler.Find("app")->AsText(); owner != app.key) {
    throw ConfigError(Printable(absl::StrCat("apps ", owner, " and ", app.key, " both have ",
                                             Quoted(declared.key), "; rename one of the two")));
  }
  if (!IsRemote(app)) CheckBatch(handler, declared, app);
  FillIn(handler, SharedSettings(app));
  FillIn(handler, declared);
}

// A worker's token gives no right to submit tasks, so its code may not start other handlers.
void CheckIsOwn(const Node& handler, const std::string& app, const Declaration& declaration) {
  const Node* const name = handler.kind == Node::Kind::kMap ? handler.Find("handler") : &handler;
  if (name == nullptr || !declaration.Has(name->AsText())) {
    handler.Fail("must name a function that the same worker of remote app ", app,
                 " declares; only the server's configuration can name others");
  }
}

void MergeSchedule(const Node& declared, Node& schedules) {
  if (const Node* client = declared.Find("client"))
    client->Fail("can be set only in the server's configuration");
  const auto given = std::ranges::find(schedules.AsMap(), declared.key, &Node::key);
  if (given == schedules.children.end()) {
    schedules.NamedEntry(declared.key) = declared;
  } else if (IsFromCode(*given)) {
    declared.Fail("is in ", given->origin, " too; rename one of the two");
  }
}

}  // namespace

bool IsFromCode(const Node& node) { return node.origin.starts_with(OriginOf("")); }

bool IsFunction(const Node& handler) { return handler.Find("app") != nullptr; }

void InheritFromApps(Node& root) {
  for (Node& handler : root.Entry("handlers").children) {
    if (!IsFunction(handler)) continue;
    FillIn(handler, SharedSettings(root.Entry("apps").NamedEntry(handler.Find("app")->AsText())));
  }
}

bool IsRemote(const Node& app) {
  const Node* const remote = app.Find("remote");
  return remote != nullptr && remote->AsBool();
}

void CompleteRemoteApps(const Node& apps, Config& config) {
  for (const Node& node : apps.AsMap()) {
    if (!IsRemote(node)) continue;
    if (config.auth.has_tokens() && config.auth.workers.empty())
      node.Fail("is remote on a server that has tokens, so it needs auth.worker_token_file");
    HandlerConfig& app = config.remote_apps.at(node.key);
    if (!config.pools.at(app.pool).shared) continue;
    if (const Node* lease = node.Find("lease"))
      lease->Fail("cannot be set in a shared pool, where postgres.lease applies; remove it");
    std::get<RemoteConfig>(app.kind).lease = config.postgres->lease;
  }
}

void MergeDeclaration(const std::string& app, const Declaration& declaration, Node& root) {
  Node& settings = root.Entry("apps").NamedEntry(app);
  const bool is_remote = IsRemote(settings);
  if (!is_remote && !declaration.concurrency.empty() && settings.Find("concurrency") == nullptr)
    settings.children.push_back(Declared(app, settings, "concurrency", declaration.concurrency));
  Node& handlers = root.Entry("handlers");
  for (const auto& [name, function] : declaration.functions) {
    const Node declared = Declared(app, handlers, name, function.settings);
    if (const Node* on_end = declared.Find("on_end"); on_end != nullptr && is_remote)
      CheckIsOwn(*on_end, app, declaration);
    MergeFunction(settings, declared, handlers);
  }
  Node& schedules = root.Entry("schedules");
  for (const auto& [name, json] : declaration.schedules) {
    const Node declared = Declared(app, schedules, name, json);
    if (is_remote) CheckIsOwn(declared, app, declaration);
    MergeSchedule(declared, schedules);
  }
}

}  // namespace threadmill::service
