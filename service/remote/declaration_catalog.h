// What the workers of each remote app have declared, here and at other replicas.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "service/base/background_loop.h"
#include "service/base/mutex.h"
#include "service/config/config.h"
#include "service/remote/app_versions.h"
#include "service/remote/declaration_store.h"

namespace threadmill::service {

// Its thread keeps the stores up to date, and reads what other replicas have stored. Thread-safe.
class DeclarationCatalog final : public BackgroundLoop {
 public:
  // Of one app. Past this it forgets the version that has been idle longest.
  static constexpr std::size_t kMostVersions = 64;

  // `shared` is for the apps of shared pools, and is null without a database.
  DeclarationCatalog(std::unique_ptr<DeclarationStore> local,
                     std::unique_ptr<DeclarationStore> shared, const ServiceClock& clock)
      : local_(std::move(local)), shared_(std::move(shared)), clock_(clock) {}
  ~DeclarationCatalog() override;

  // `on_change` is called on its thread, whenever `AddTo` would give something else.
  absl::Status Start(std::function<void()> on_change);

  // Follows the remote apps of `config` from now on. It blocks to read those that are new to it.
  void Follow(const Config& config) ABSL_LOCKS_EXCLUDED(syncing_, mutex_);
  // Sets the declaration of each remote app of `config`.
  void AddTo(Declarations& declarations, const Config& config) const ABSL_LOCKS_EXCLUDED(mutex_);

  // Checks that a worker's declaration fits `config`, which is in force. The version counts as
  // connected for as long as the caller keeps the result.
  absl::StatusOr<std::shared_ptr<const Declaration>> Declare(const Config& config,
                                                             const std::string& app,
                                                             const std::string& text)
      ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  // A version that a worker of this server has.
  struct Connected {
    std::string digest;
    std::string text;
    std::weak_ptr<const Declaration> declaration;
    Deadline since;
    Deadline next_save = {};
  };

  struct App {
    DeclarationStore* store = nullptr;
    Duration lease = {};
    std::vector<Connected> connected = {};
    std::vector<AppVersion> versions = {};  // Oldest first.
    std::shared_ptr<const Declaration> merged = MergeVersions({});
  };

  Deadline Step() override ABSL_LOCKS_EXCLUDED(syncing_, mutex_);
  // Returns whether the app's merged declaration has changed.
  bool Sync(const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(syncing_)
      ABSL_LOCKS_EXCLUDED(mutex_);
  App TakeConnected(const std::string& name) ABSL_LOCKS_EXCLUDED(mutex_);

  const std::unique_ptr<DeclarationStore> local_;
  const std::unique_ptr<DeclarationStore> shared_;
  const ServiceClock& clock_;
  std::function<void()> on_change_;
  Mutex syncing_;  // For the stores.
  mutable Mutex mutex_;
  std::map<std::string, App> apps_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
