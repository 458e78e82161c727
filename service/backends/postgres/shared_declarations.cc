#include "service/backends/postgres/shared_declarations.h"

#include "service/backends/postgres/store/remote_queries.h"

namespace threadmill::service::postgres {
namespace {

class SharedDeclarations final : public DeclarationStore {
 public:
  explicit SharedDeclarations(const PostgresConfig& config) : connection_(config.url, "apps") {}

  absl::Status Save(const std::string& app, const std::string& digest,
                    const std::string& text) override {
    SaveDeclaration(connection_, app, digest, text);
    return connection_.Flush();
  }

  absl::Status Delete(const std::string& app, const std::string& digest) override {
    DeleteDeclaration(connection_, app, digest);
    return connection_.Flush();
  }

  absl::StatusOr<std::vector<StoredDeclaration>> Read(const std::string& app,
                                                      std::span<const std::string> known) override {
    return ReadDeclarations(connection_, app, known).Get();
  }

 private:
  Connection connection_;
};

}  // namespace

std::unique_ptr<DeclarationStore> OpenDeclarationStore(const PostgresConfig& config) {
  return std::make_unique<SharedDeclarations>(config);
}

}  // namespace threadmill::service::postgres
