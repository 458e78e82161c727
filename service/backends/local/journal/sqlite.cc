#include "service/backends/local/journal/sqlite.h"

#include <sqlite3.h>

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "service/base/assets.h"
#include "service/base/named_sql.h"

namespace threadmill::service::journal {
namespace {

std::string TextOfStatement(std::string_view name) {
  static const NamedSql kSql = {Asset("journal.sql")};
  return kSql.TextOf(name);
}

int BindValue(sqlite3_stmt* statement, int place, const Argument::Value& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value))
    return sqlite3_bind_int64(statement, place, *number);
  if (const auto* bytes = std::get_if<std::string_view>(&value)) {
    // SQLite takes a null pointer for NULL.
    return sqlite3_bind_blob64(statement, place, bytes->empty() ? "" : bytes->data(), bytes->size(),
                               SQLITE_STATIC);
  }
  const auto* real = std::get_if<double>(&value);
  return real != nullptr ? sqlite3_bind_double(statement, place, *real)
                         : sqlite3_bind_null(statement, place);
}

}  // namespace

std::int64_t Row::Integer() { return sqlite3_column_int64(&statement_, column_++); }

std::string Row::Bytes() {
  const int column = column_++;
  const auto* const bytes = static_cast<const char*>(sqlite3_column_blob(&statement_, column));
  if (bytes == nullptr) return {};
  return {bytes, static_cast<std::size_t>(sqlite3_column_bytes(&statement_, column))};
}

std::optional<absl::Time> Row::Time() {
  const int column = column_++;
  if (sqlite3_column_type(&statement_, column) == SQLITE_NULL) return std::nullopt;
  return absl::FromUnixNanos(sqlite3_column_int64(&statement_, column));
}

std::optional<double> Row::Real() {
  const int column = column_++;
  if (sqlite3_column_type(&statement_, column) == SQLITE_NULL) return std::nullopt;
  return sqlite3_column_double(&statement_, column);
}

// It closes once its last statement has gone too.
void Connection::Closer::operator()(sqlite3* database) const { sqlite3_close_v2(database); }
void Connection::Closer::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

absl::StatusOr<Connection> Connection::Open(const std::string& path, Mode mode) {
  // Those statistics take a global lock for each allocation.
  [[maybe_unused]] static const int kConfigured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  const int access = mode == Mode::kWrite ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY;
  sqlite3* database = nullptr;
  const int result =
      sqlite3_open_v2(path.c_str(), &database, access | SQLITE_OPEN_NOMUTEX, nullptr);
  Connection connection;
  connection.database_.reset(database);
  if (result != SQLITE_OK) return connection.LastError();
  sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  RETURN_IF_ERROR(connection.RunScript("wait_for_locks"));
  return connection;
}

void Connection::CheckpointOnClose() {
  sqlite3_db_config(database_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
}

absl::StatusOr<Connection::Prepared*> Connection::Prepare(std::string_view name,
                                                          Arguments arguments) {
  Prepared& prepared = prepared_[name];
  if (prepared.statement) return &prepared;
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v3(database_.get(), TextOfStatement(name).c_str(), -1,
                         SQLITE_PREPARE_PERSISTENT, &statement, nullptr) != SQLITE_OK) {
    return LastError();
  }
  prepared.statement.reset(statement);
  for (const Argument& argument : arguments) {
    prepared.places.push_back(
        sqlite3_bind_parameter_index(statement, absl::StrCat("@", argument.name).c_str()));
  }
  return &prepared;
}

absl::Status Connection::Query(std::string_view name, Arguments arguments,
                               absl::FunctionRef<absl::Status(Row&)> visit) {
  ASSIGN_OR_RETURN(const Prepared* const prepared, Prepare(name, arguments));
  sqlite3_stmt* const statement = prepared->statement.get();
  // A statement that is not reset keeps the write-ahead log from being reused.
  const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
  auto place = prepared->places.begin();
  for (const Argument& argument : arguments) {
    if (BindValue(statement, *place++, argument.value) != SQLITE_OK) return LastError();
  }
  int result = SQLITE_ROW;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    Row row(*statement);
    RETURN_IF_ERROR(visit(row));
  }
  return result == SQLITE_DONE ? absl::OkStatus() : LastError();
}

absl::Status Connection::Run(std::string_view name, Arguments arguments) {
  return Query(name, arguments, [](Row& /*row*/) { return absl::OkStatus(); });
}

absl::Status Connection::RunScript(std::string_view name) {
  const int result =
      sqlite3_exec(database_.get(), TextOfStatement(name).c_str(), nullptr, nullptr, nullptr);
  return result == SQLITE_OK ? absl::OkStatus() : LastError();
}

absl::Status Connection::LastError() const {
  const int code = sqlite3_errcode(database_.get());
  const int detail = sqlite3_extended_errcode(database_.get());
  std::string message =
      detail == SQLITE_IOERR_FSYNC ? "fsync failed" : sqlite3_errmsg(database_.get());
  if (const int error = sqlite3_system_errno(database_.get());
      error != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN)) {
    message = MessageOf(SystemError(message, error));
  }
  if (code == SQLITE_FULL || detail == SQLITE_IOERR_WRITE)
    return absl::ResourceExhaustedError(message);
  // A statement that does not fit the tables is SQLITE_ERROR.
  const bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR;
  return is_damaged ? absl::DataLossError(message) : absl::UnknownError(message);
}

}  // namespace threadmill::service::journal
