#include "service/backends/postgres/store/remote_queries.h"

namespace threadmill::service::postgres {

Pending<std::int64_t> RecordHolders(Connection& connection, std::span<const HolderRow> holders) {
  return connection.Query("record_holders",
                          {{"numbers", Array(holders, &HolderRow::number)},
                           {"leases", Array(holders, &HolderRow::lease)},
                           {"workers", Array(holders, &HolderRow::worker)},
                           {"connections", Array(holders, &HolderRow::worker_connection)}},
                          ReadNumber);
}

Pending<LockedTask> LockHeld(Connection& connection, const std::string& pool,
                             const std::string& worker, std::int64_t worker_connection) {
  return connection.Query(
      "lock_held", {{"pool", Text{pool}}, {"worker", worker}, {"connection", worker_connection}},
      [](const Row& row) { return LockedTask{row.Address(), TaskRow::Read(row)}; });
}

void SaveDeclaration(Connection& connection, const std::string& app, const std::string& digest,
                     const std::string& text) {
  connection.Add("save_declaration",
                 {{"app", Text{app}}, {"digest", digest}, {"declaration", text}});
}

void DeleteDeclaration(Connection& connection, const std::string& app, const std::string& digest) {
  connection.Add("delete_declaration", {{"app", Text{app}}, {"digest", digest}});
}

Pending<StoredDeclaration> ReadDeclarations(Connection& connection, const std::string& app,
                                            std::span<const std::string> known) {
  return connection.Query(
      "read_declarations", {{"app", Text{app}}, {"known", Array(known)}}, [](const Row& row) {
        const absl::Duration idle = *row.Time("transaction_time") - *row.Time("last_time");
        return StoredDeclaration{row.Bytes("digest"), row.Bytes("declaration"),
                                 absl::ToChronoNanoseconds(idle)};
      });
}

}  // namespace threadmill::service::postgres
