// The `auth` section: the token files, and the named clients with their shares.
#include <sys/resource.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <re2/re2.h>

#include "service/base/text.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

// Reads token files, and sees to it that no token is in two.
class TokenFiles {
 public:
  explicit TokenFiles(Sources& sources) : sources_(sources) {}

  // `path` may be null.
  std::vector<std::string> Read(const Node* path) {
    if (path == nullptr) return {};
    const auto lines = ParseTokens(ReadNamedFile(*path, sources_));
    RequireOfFile(*path, lines.status());
    for (const std::string& line : *lines) {
      const Node* const first = by_digest_.try_emplace(DigestOfLine(line), path).first->second;
      if (first != path) path->Fail("shares a token with ", first->path, "; give it its own");
    }
    return *lines;
  }

 private:
  Sources& sources_;
  std::map<std::string, const Node*> by_digest_;
};

void AddClient(const Node& node, TokenFiles& files, AuthConfig& auth) {
  // The value is not shown, since it may be a token.
  if (node.kind != Node::Kind::kMap) node.Fail("needs a token_file");
  const Section section(node, {"token_file", "handlers", "show_logs", "share", "max_connections"});
  if (section["token_file"] == nullptr) node.Fail("needs a token_file");
  ClientConfig client = {.name = ReadName(node), .token_file = section["token_file"]->AsText()};
  for (const std::string& line : files.Read(section["token_file"]))
    auth.client_names[DigestOfLine(line)] = client.name;
  if (const Node* handlers = section["handlers"]) {
    client.handlers.emplace();
    for (const Node& handler : handlers->AsList()) client.handlers->insert(handler.AsText());
  }
  if (const Node* value = section["show_logs"]) client.shows_logs = value->AsBool();
  if (const Node* value = section["max_connections"]) client.max_connections = value->AsInteger(1);
  auth.clients[node.key] = std::make_shared<ClientConfig>(std::move(client));
}

// An app may declare the handler later, so with apps an unknown one is no error.
void CheckHandlersOf(const Node& client, Config& config) {
  const Node* const handlers = client.Find("handlers");
  if (handlers == nullptr) return;
  for (const Node& handler : handlers->AsList()) {
    if (config.handlers.contains(handler.text)) continue;
    const std::string fault = absl::StrCat("has ", Quoted(handler.text), ", but the handlers are ",
                                           JoinKeys(config.handlers));
    if (config.apps.empty() && config.remote_apps.empty()) handler.Fail(fault);
    config.warnings.push_back(handler.Describe(fault));
  }
}

// A worker that runs a named client's task may be made to do what that client wants. So its token
// must not be the operator's: it sees only the tasks that its app has started, and can start only
// the app's own functions and what a named client could.
void AddClientsOfApps(Config& config) {
  const std::set<std::string> serving = HandlersServingClients(config);
  std::set<std::string> open;
  std::map<std::string, std::set<std::string>> functions;
  for (const auto& [name, handler] : config.handlers) {
    if (config.auth.IsOpenToClients(name)) open.insert(name);
    if (handler.function && !handler.is_remote()) functions[handler.function->app].insert(name);
  }
  for (auto& [app, usable] : functions) {
    if (std::ranges::none_of(usable, [&](const auto& name) { return serving.contains(name); }))
      continue;
    usable.insert(open.begin(), open.end());
    config.auth.clients[ClientOfApp(app)] = std::make_shared<ClientConfig>(
        ClientConfig{.name = ClientOfApp(app), .handlers = usable, .shows_logs = true});
  }
}

double ReadShare(const Node& node) {
  static const RE2 kPercentage(R"((\d+(?:\.\d+)?) ?%)");
  double percent = 0;
  if (!RE2::FullMatch(node.AsText(), kPercentage, &percent) || percent <= 0 || percent >= 100)
    node.Fail("is ", Quoted(node.text), "; write a percentage between 0% and 100%, such as 25%");
  return percent / 100;
}

// What the stated shares leave is divided equally between the other clients and the operator.
Shares DivideLimits(const Node& clients, const AuthConfig& auth) {
  constexpr double kLeastRest = 1e-6;
  Shares shares;
  for (const Node& client : clients.AsMap()) {
    const Node* const share = client.Find("share");
    if (share == nullptr) continue;
    shares.rest -= shares.by_client[client.key] = ReadShare(*share);
    if (shares.rest < kLeastRest)
      share->Fail("brings the shares to 100% or more; leave some for the operator's own tasks");
  }
  shares.rest /= static_cast<double>(auth.clients.size() - shares.by_client.size() + 1);
  for (const auto& [name, client] : auth.clients) shares.by_client.try_emplace(name, shares.rest);
  return shares;
}

// A connection with an upload takes two descriptors. The server raises its limit to the hard one.
void FitConnectionsToDescriptors(const Node& clients, AuthConfig& auth) {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto connections = static_cast<std::int64_t>(limit.rlim_max / 8 * 3);
  for (const Node& node : clients.AsMap()) {
    if (node.Find("max_connections") != nullptr) continue;
    ClientConfig client = *auth.clients.at(node.key);
    client.max_connections =
        std::min(client.max_connections, auth.shares.Part(node.key, connections));
    auth.clients[node.key] = std::make_shared<ClientConfig>(std::move(client));
  }
}

}  // namespace

AuthConfig ReadAuth(const Node& node, Sources& sources) {
  if (node.Is("none")) return {};
  // The value is not shown, since it may be a token.
  if (node.kind != Node::Kind::kMap || node.children.empty())
    node.Fail("must be none, or have token_file, admin_token_file or clients");
  const Section section(node, {"token_file", "admin_token_file", "viewer_token_file",
                               "worker_token_file", "clients"});
  AuthConfig auth = {.has_clients_key = section["clients"] != nullptr};
  TokenFiles files(sources);
  for (const auto& [key, tokens] : {std::pair{"token_file", &auth.operators},
                                    {"admin_token_file", &auth.admins},
                                    {"viewer_token_file", &auth.viewers},
                                    {"worker_token_file", &auth.workers}}) {
    for (const std::string& line : files.Read(section[key])) tokens->Add(line);
  }
  for (const auto& [key, holder] :
       {std::pair{"viewer_token_file", "viewer"}, {"worker_token_file", "worker"}}) {
    if (section[key] != nullptr && !auth.needs_token())
      section[key]->Fail(
          "needs token_file or clients, or a caller with no token could do more than a ", holder);
  }
  if (const Node* clients = section["clients"]) {
    for (const Node& client : clients->AsMap()) AddClient(client, files, auth);
  }
  return auth;
}

void CompleteClients(const Node* auth, Config& config) {
  if (config.auth.clients.empty()) return;
  const Node& clients = *auth->Find("clients");
  for (const Node& client : clients.AsMap()) CheckHandlersOf(client, config);
  AddClientsOfApps(config);
  config.auth.shares = DivideLimits(clients, config.auth);
  FitConnectionsToDescriptors(clients, config.auth);
  for (auto& [name, pool] : config.pools) pool.shares = config.auth.shares;
}

}  // namespace threadmill::service
