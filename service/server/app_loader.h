// Completes a configuration with what its apps declare, and gives their workers a way to call the
// server.
#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "service/config/config.h"
#include "service/handlers/process/scratch_folder.h"
#include "service/pools/config_snapshot.h"
#include "service/remote/declaration_catalog.h"

namespace threadmill::service {

// For one thread at a time. It must outlive the server.
class AppLoader {
 public:
  // With `reloads_code`, workers are started so that they see every edit.
  explicit AppLoader(bool reloads_code = false) : reloads_code_(reloads_code) {}

  // Runs each app to read its declaration, unless `running` already has that app's program. It
  // blocks meanwhile, and is CANCELLED if stop is requested.
  absl::StatusOr<Config> Complete(Config config, const ConfigSnapshot* running = nullptr,
                                  const std::stop_token& stop = {});

  // From now on `Complete` also adds what remote workers have declared. `catalog` must last for as
  // long as this is used. It returns `config` with that added, or as it is if the two do not fit.
  Config UseCatalog(DeclarationCatalog& catalog, const Config& config);
  // What the latest worker of each local app has declared, and what is in force for each remote
  // one.
  Declarations Latest(const ConfigSnapshot& running) const;

  // Where the server must listen for the calls of its apps. Empty until there is an app.
  std::string address() const;

 private:
  // Each app has a token of its own, which lasts as long as the process.
  absl::Status CreateToken(const std::string& app);
  std::string TokenFileOf(const std::string& app) const;
  // `config` has the declarations of the local apps alone.
  absl::StatusOr<Config> AddRemoteApps(Config config) const;
  // Gives the workers access to the server, and the settings that `reloads_code` needs.
  void Prepare(Config& config) const;

  const bool reloads_code_;
  // It has the socket and the token's file, which only the server's user can reach.
  std::unique_ptr<ScratchFolder> folder_;
  std::map<std::string, std::string> tokens_;  // By app.
  DeclarationCatalog* catalog_ = nullptr;
};

}  // namespace threadmill::service
