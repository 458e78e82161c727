// How a database comes to have the tables.
#include <vector>

#include "absl/strings/numbers.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/log.h"

namespace threadmill::service::postgres {
namespace {

constexpr int kVersion = 3;
// A migration has to copy every task.
constexpr std::chrono::hours kLongestStep(1);

// 0 if the database has no tables.
absl::StatusOr<int> ReadVersion(Connection& connection) {
  ASSIGN_OR_RETURN(Row row, connection.RunScript("find_schema"));
  if (!row.Next() || !row.Has("with_tables")) return 0;
  ASSIGN_OR_RETURN(row, connection.RunScript("read_version"));
  int version = 0;
  int oldest_reader = 0;
  if (!row.Next() || !absl::SimpleAtoi(row.Bytes("version"), &version)) return 0;
  if (absl::SimpleAtoi(row.Bytes("oldest_reader"), &oldest_reader) && oldest_reader <= kVersion) {
    return version;
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the database has schema version ", version, ", and this program knows version ",
                   kVersion, "; upgrade it to one that knows version ", oldest_reader));
}

}  // namespace

absl::Status Migrate(Connection& connection) {
  // With nothing to do it takes no lock, and needs no right to create tables.
  ASSIGN_OR_RETURN(int version, ReadVersion(connection));
  if (version >= kVersion) return absl::OkStatus();
  RETURN_IF_ERROR(connection.RunScript("begin_migration").status());
  ASSIGN_OR_RETURN(version, ReadVersion(connection));

  std::vector<const char*> steps;
  if (version == 0) {
    steps = {"create_tables", "create_functions"};
  } else if (version < kVersion) {
    Log(Level::kInfo, "migrating the database", {{"from", version}, {"to", kVersion}});
    steps = {"set_aside_old_tables", "create_tables", "create_functions", "move_old_tasks"};
  }
  if (version < kVersion) steps.push_back("restrict_submit");
  steps.push_back("commit");
  for (const char* step : steps) RETURN_IF_ERROR(connection.RunScript(step, kLongestStep).status());
  return absl::OkStatus();
}

}  // namespace threadmill::service::postgres
