// How a database comes to have the tables.
#include <array>

#include "absl/strings/numbers.h"
#include "service/backends/postgres/store/connection.h"
#include "service/backends/postgres/store/schema_v1.h"
#include "service/backends/postgres/store/schema_v2.h"
#include "service/base/log.h"
#include "service/base/status.h"

namespace threadmill::service::postgres {
namespace {

// A step may have to read every task.
constexpr std::chrono::minutes kLongestStep(10);

// A released step never changes. A new one only adds, and ends by recording its version and the
// oldest version that can still work with the result.
constexpr std::array kSteps = {kVersion1, kVersion2};
constexpr int kVersion = kSteps.size();

absl::StatusOr<int> ReadVersion(Connection& connection) {
  ASSIGN_OR_RETURN(const Rows rows, connection.Script(R"(
      SELECT coalesce(max(version), 0), coalesce(max(oldest_reader), 0) FROM threadmill_schema)"));
  Row row = rows[0];
  int version = 0;
  int oldest_reader = 0;
  if (absl::SimpleAtoi(row.Bytes(), &version) && absl::SimpleAtoi(row.Bytes(), &oldest_reader) &&
      oldest_reader <= kVersion) {
    return version;
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the database has schema version ", version, ", and this program knows version ",
                   kVersion, "; upgrade it to one that knows version ", oldest_reader));
}

// A search path in the URL is how installations are kept apart, so only its first schema counts.
// With none, the tables stay wherever the role's own path finds them.
absl::Status ChooseSchema(Connection& connection, const std::string& search_path) {
  const std::string set_path = absl::StrCat("SELECT set_config('search_path', ",
                                            connection.Literal(search_path), ", false);");
  ASSIGN_OR_RETURN(const Rows rows, connection.Script((search_path.empty() ? "" : set_path) + R"(
      SELECT quote_ident(current_schema()),
        (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = to_regclass('threadmill_schema')))"));
  Row row = rows[0];
  const std::string first = row.Bytes();
  const std::string found = row.Bytes();
  if (first.empty()) {
    return absl::UnavailableError("no schema of the search path exists, or the role may use none");
  }
  if (!search_path.empty() && !found.empty() && found != first) {
    Log(Level::kWarning, "ignoring the tasks of a later schema in the search path",
        {{"schema", found}});
  }
  const std::string& schema = search_path.empty() && !found.empty() ? found : first;
  return connection.Script("SET search_path = " + schema).status();
}

}  // namespace

absl::Status Migrate(Connection& connection, const std::string& search_path) {
  RETURN_IF_ERROR(ChooseSchema(connection, search_path));

  // With nothing to do it takes no lock, and needs no right to create tables.
  ASSIGN_OR_RETURN(const Rows table, connection.Script("SELECT to_regclass('threadmill_schema')"));
  if (!table[0].Bytes().empty()) {
    ASSIGN_OR_RETURN(const int version, ReadVersion(connection));
    if (version >= kVersion) return absl::OkStatus();
  }
  RETURN_IF_ERROR(connection
                      .Script(R"(
      BEGIN;
      SET LOCAL lock_timeout = '2s';
      SET LOCAL enable_seqscan = on;
      SELECT pg_advisory_xact_lock(1953328748);
      CREATE TABLE IF NOT EXISTS threadmill_schema (
        version integer PRIMARY KEY, oldest_reader integer NOT NULL))")
                      .status());
  ASSIGN_OR_RETURN(int version, ReadVersion(connection));
  for (; version < kVersion; ++version) {
    RETURN_IF_ERROR(connection.Script(kSteps.at(version), kLongestStep).status());
  }
  return connection.Script("COMMIT").status();
}

}  // namespace threadmill::service::postgres
