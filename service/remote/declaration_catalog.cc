#include "service/remote/declaration_catalog.h"

#include <algorithm>
#include <utility>

#include "service/base/log.h"
#include "service/model/refusal.h"

namespace threadmill::service {
namespace {

// `earlier` spares the parsing, and stands in for a store that cannot be read.
std::vector<AppVersion> ReadVersions(DeclarationStore& store, const std::string& app,
                                     const std::vector<AppVersion>& earlier) {
  std::vector<std::string> known;
  known.reserve(earlier.size());
  for (const AppVersion& version : earlier) known.push_back(version.digest);
  const absl::StatusOr<std::vector<StoredDeclaration>> stored = store.Read(app, known);
  if (!stored.ok()) return earlier;
  std::vector<AppVersion> versions;
  for (const auto& [digest, text, idle] : *stored) {
    const auto found = std::ranges::find(earlier, digest, &AppVersion::digest);
    const auto declaration = found != earlier.end() ? found->declaration : Declaration::Parse(text);
    if (declaration.ok()) versions.push_back({digest, *declaration, idle});
  }
  return versions;
}

}  // namespace

DeclarationCatalog::~DeclarationCatalog() {
  Stop();
  Join();
}

absl::Status DeclarationCatalog::Start(std::function<void()> on_change) {
  on_change_ = std::move(on_change);
  return BackgroundLoop::Start("apps");
}

void DeclarationCatalog::Follow(const Config& config) {
  for (const auto& [name, remote] : config.remote_apps) {
    DeclarationStore* const store = (config.pools.at(remote.pool).shared ? shared_ : local_).get();
    {
      const Lock lock(mutex_);
      App& app = apps_[name];
      app.lease = std::get<RemoteConfig>(remote.kind).lease;
      if (store == nullptr || std::exchange(app.store, store) == store) continue;
    }
    const Lock syncing(syncing_);
    Sync(name);
    Wake();
  }
}

void DeclarationCatalog::AddTo(Declarations& declarations, const Config& config) const {
  const Lock lock(mutex_);
  for (const auto& [name, app] : apps_) {
    if (config.remote_apps.contains(name)) declarations[name] = app.merged;
  }
}

absl::StatusOr<std::shared_ptr<const Declaration>> DeclarationCatalog::Declare(
    const Config& config, const std::string& app, const std::string& text) {
  const std::string digest = Sha256(text);
  std::vector<AppVersion> versions;
  {
    const Lock lock(mutex_);
    for (const Connected& each : apps_[app].connected) {
      if (each.digest != digest) continue;
      if (std::shared_ptr<const Declaration> shared = each.declaration.lock()) return shared;
    }
    if (apps_[app].connected.size() >= kMostVersions)
      return Refuse(Reason::kWorkerLimit, "app ", app, " has ", kMostVersions, " versions already");
    versions = apps_[app].versions;
  }
  ASSIGN_OR_RETURN(const auto parsed, Named("the worker", Declaration::Parse(text)));
  if (std::ranges::count(versions, digest, &AppVersion::digest) == 0) {
    versions.push_back({digest, parsed});
    // The version must also be valid once the others are gone.
    for (const auto& declaration : {parsed, MergeVersions(versions)}) {
      Declarations declarations = config.declarations;
      declarations[app] = declaration;
      RETURN_IF_ERROR(config.with_declarations(declarations).status());
    }
  }
  // `versions` gets its own copy, so that only workers keep this one.
  auto kept = std::make_shared<const Declaration>(*parsed);
  const Lock lock(mutex_);
  App& entry = apps_[app];
  entry.connected.push_back({digest, text, kept, clock_.Now()});
  if (std::ranges::count(entry.versions, digest, &AppVersion::digest) == 0)
    entry.versions.push_back({digest, parsed});
  Wake();
  return kept;
}

Deadline DeclarationCatalog::Step() {
  std::vector<std::string> names;
  {
    const Lock lock(mutex_);
    for (const auto& [name, app] : apps_) {
      if (app.store != nullptr) names.push_back(name);
    }
  }
  const Lock syncing(syncing_);
  for (const std::string& name : names) {
    if (Sync(name)) on_change_();
  }
  return names.empty() ? kNever : After(kPollInterval);
}

// A version whose workers have gone is saved once more, so that its idle time starts then.
DeclarationCatalog::App DeclarationCatalog::TakeConnected(const std::string& name) {
  const Lock lock(mutex_);
  App& app = apps_.at(name);
  App copy = app;
  for (Connected& each : app.connected) {
    if (clock_.Now() >= each.next_save) each.next_save = clock_.After(app.lease / 3);
  }
  std::erase_if(app.connected, [](const Connected& each) { return each.declaration.expired(); });
  return copy;
}

bool DeclarationCatalog::Sync(const std::string& name) {
  const App before = TakeConnected(name);
  const Deadline now = clock_.Now();
  for (const Connected& each : before.connected) {
    if (now < each.next_save && !each.declaration.expired()) continue;
    const absl::Status saved = before.store->Save(name, each.digest, each.text);
    if (!saved.ok())
      Log(Level::kWarning, "declaration not stored", {{"app", name}, {"error", MessageOf(saved)}});
  }
  std::vector<AppVersion> versions = ReadVersions(*before.store, name, before.versions);
  for (AppVersion& version : versions) {
    const auto found = std::ranges::find(before.connected, version.digest, &Connected::digest);
    version.connected_for = found != before.connected.end() ? now - found->since : Duration();
    if (found != before.connected.end()) version.idle = {};
  }
  std::erase_if(versions, [&, all = versions](const AppVersion& version) {
    return IsReplaced(version, all, before.lease) &&
           before.store->Delete(name, version.digest).ok();
  });

  if (const auto idlest = std::ranges::max_element(versions, {}, &AppVersion::idle);
      versions.size() > kMostVersions && before.store->Delete(name, idlest->digest).ok())
    versions.erase(idlest);

  const Lock lock(mutex_);
  App& app = apps_.at(name);
  // Some are not stored yet.
  for (const AppVersion& version : app.versions) {
    if (std::ranges::count(app.connected, version.digest, &Connected::digest) > 0 &&
        std::ranges::count(versions, version.digest, &AppVersion::digest) == 0)
      versions.push_back(version);
  }
  app.versions = std::move(versions);
  std::shared_ptr<const Declaration> merged = MergeVersions(app.versions);
  if (*merged == *app.merged) return false;
  app.merged = std::move(merged);
  return true;
}

}  // namespace threadmill::service
