// The declarations of remote apps in shared pools, which every replica reads.
#pragma once

#include <memory>

#include "service/config/config.h"
#include "service/remote/declaration_store.h"

namespace threadmill::service::postgres {

// It connects when it is first used.
std::unique_ptr<DeclarationStore> OpenDeclarationStore(const PostgresConfig& config);

}  // namespace threadmill::service::postgres
