#include "service/server/app_loader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "service/handlers/worker/declaring_run.h"
#include "service/handlers/worker/worker_pool.h"

namespace threadmill::service {
namespace {

// So that old workers which are finishing long tasks do not hold up the next edit.
constexpr int kSurgeForEdits = 8;

bool RunsAlready(const ConfigSnapshot* running, const std::string& name, const HandlerConfig& app) {
  if (running == nullptr || !running->config.apps.contains(name)) return false;
  const HandlerConfig& before = running->config.apps.at(name);
  return before.pool == app.pool &&
         std::get<WorkerConfig>(before.kind).program == std::get<WorkerConfig>(app.kind).program;
}

}  // namespace

Declarations AppLoader::Latest(const ConfigSnapshot& running) const {
  Declarations latest = running.config.declarations;
  for (const auto& [name, app] : running.apps) {
    if (auto declared = app.pool->workers()->DeclarationOf(*app.route->handler->worker_version()))
      latest[name] = std::move(declared);
  }
  if (catalog_ != nullptr) catalog_->AddTo(latest, running.config);
  return latest;
}

absl::StatusOr<Config> AppLoader::Complete(Config config, const ConfigSnapshot* running,
                                           const std::stop_token& stop) {
  if (!config.with_declarations) return config;
  for (const auto& [name, app] : config.apps) RETURN_IF_ERROR(CreateToken(name));
  Prepare(config);
  Declarations declarations;
  for (const auto& [name, app] : config.apps) {
    const auto declared =
        RunsAlready(running, name, app) ? Latest(*running).at(name) : RunToDeclare(app, stop);
    if (absl::IsCancelled(declared.status())) return declared.status();
    if (!declared.ok())
      return Invalid("app ", name, " cannot load: its worker ", declared.status().message());
    declarations[name] = *declared;
  }
  ASSIGN_OR_RETURN(Config complete, config.with_declarations(declarations));
  Prepare(complete);
  return AddRemoteApps(std::move(complete));
}

absl::StatusOr<Config> AppLoader::AddRemoteApps(Config config) const {
  if (catalog_ == nullptr || config.remote_apps.empty()) return config;
  catalog_->Follow(config);
  Declarations declarations = config.declarations;
  catalog_->AddTo(declarations, config);
  ASSIGN_OR_RETURN(Config complete, config.with_declarations(declarations));
  Prepare(complete);
  return complete;
}

Config AppLoader::UseCatalog(DeclarationCatalog& catalog, const Config& config) {
  catalog_ = &catalog;
  // The reloader tries again, and logs why it fails.
  return AddRemoteApps(config).value_or(config);
}

std::string AppLoader::address() const {
  return folder_ ? "unix:" + (folder_->path() / "server").string() : "";
}

std::string AppLoader::TokenFileOf(const std::string& app) const {
  return folder_->path() / (app + ".token");
}

absl::Status AppLoader::CreateToken(const std::string& app) {
  if (tokens_.contains(app)) return absl::OkStatus();
  if (!folder_) {
    ASSIGN_OR_RETURN(folder_, ScratchFolder::Create());
  }
  ASSIGN_OR_RETURN(const std::string token, MakeToken());
  const std::string path = TokenFileOf(app);
  ASSIGN_OR_RETURN(const Fd file, Fd::Open(path, O_WRONLY | O_CREAT | O_TRUNC));
  RETURN_IF_ERROR(WriteAll(file.get(), path, token + "\n"));
  tokens_[app] = token;
  return absl::OkStatus();
}

void AppLoader::Prepare(Config& config) const {
  if (config.apps.empty()) return;
  AuthConfig& auth = config.auth;
  for (auto& [name, app] : config.apps) {
    if (auth.clients.contains(ClientOfApp(name))) {
      auth.client_names[Sha256(tokens_.at(name))] = ClientOfApp(name);
    } else if (auth.needs_token()) {  // A first token would make every call need one.
      auth.operators.Add(tokens_.at(name));
    }
    auto& worker = std::get<WorkerConfig>(app.kind);
    StringMap& environment = worker.program.environment;
    // The token would let a sandboxed worker read other tasks. Nor is the token sent to a server
    // that the operator has named instead.
    if (!worker.program.sandbox && environment.try_emplace("THREADMILL_ADDRESS", address()).second)
      environment.try_emplace("THREADMILL_TOKEN_FILE", TokenFileOf(name));
    if (!reloads_code_) continue;
    if (worker.surge > 0) worker.surge = std::max(worker.surge, kSurgeForEdits);
    // Python would take its compiled copy of a file for current after two edits in one second.
    environment.try_emplace("PYTHONDONTWRITEBYTECODE", "1");
  }
}

}  // namespace threadmill::service
