// The statements of sql/remote.sql.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "service/backends/postgres/store/task_queries.h"
#include "service/remote/declaration_store.h"

namespace threadmill::service::postgres {

struct HolderRow {
  std::int64_t number;
  std::int64_t lease;
  std::string worker;
  std::int64_t worker_connection;
};
// Gives the numbers of the tasks whose holders it recorded.
Pending<std::int64_t> RecordHolders(Connection& connection, std::span<const HolderRow> holders);

// Locks the tasks that the worker was given before that connection. Each has only its number and
// its handler.
Pending<LockedTask> LockHeld(Connection& connection, const std::string& pool,
                             const std::string& worker, std::int64_t worker_connection);

// These three are as in `DeclarationStore`.
void SaveDeclaration(Connection& connection, const std::string& app, const std::string& digest,
                     const std::string& text);
void DeleteDeclaration(Connection& connection, const std::string& app, const std::string& digest);
Pending<StoredDeclaration> ReadDeclarations(Connection& connection, const std::string& app,
                                            std::span<const std::string> known);

}  // namespace threadmill::service::postgres
