// How a `Connection` starts a session.

#include <random>
#include <vector>

#include "service/backends/postgres/store/connection.h"
#include "service/base/log.h"

namespace threadmill::service::postgres {
namespace {

absl::StatusOr<std::string> ServerProcess(Connection& connection,
                                          const char* script = "read_process") {
  ASSIGN_OR_RETURN(Row row, connection.RunScript(script));
  row.Next();
  return row.Bytes("process");
}

}  // namespace

absl::Status Connection::Connect() {
  const ConnectionOptions options =
      ConnectionOptions::From(url_, {{"connect_timeout", std::to_string(kTimeout.count())},
                                     {"application_name", "threadmill " + purpose_},
                                     {"target_session_attrs", "read-write"}});
  RETURN_IF_ERROR(Dial(options));
  RETURN_IF_ERROR(CheckOwnSession(options));
  RETURN_IF_ERROR(RunScript("configure_session").status());
  RETURN_IF_ERROR(EndPreviousSession());
  RETURN_IF_ERROR(ChooseSchema(options.search_path));
  RETURN_IF_ERROR(Migrate(*this));
  return listens_ ? RunScript("listen").status() : absl::OkStatus();
}

absl::Status Connection::Dial(const ConnectionOptions& options) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options.keywords) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  keys.push_back(nullptr);
  ++session_number_;
  prepared_.clear();
  session_.reset(PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/0));
  if (PQstatus(session_.get()) != CONNECTION_OK) return LastError();
  PQsetNoticeProcessor(session_.get(), [](void*, const char*) {}, nullptr);
  PQsetnonblocking(session_.get(), 1);
  return absl::OkStatus();
}

// A pooler makes up the process id that it announces. If it lends server processes out by the
// transaction, a second client gets this one's, or this one gets another meanwhile.
absl::Status Connection::CheckOwnSession(const ConnectionOptions& options) {
  ASSIGN_OR_RETURN(const std::string first, ServerProcess(*this));
  if (first == std::to_string(PQbackendPID(session_.get()))) return absl::OkStatus();
  Connection other(url_, purpose_);
  RETURN_IF_ERROR(other.Dial(options));
  for (int round = 0; round < 4; ++round) {
    ASSIGN_OR_RETURN(const std::string theirs, ServerProcess(other, "hold_process"));
    ASSIGN_OR_RETURN(const std::string ours, theirs == first ? theirs : ServerProcess(*this));
    RETURN_IF_ERROR(other.RunScript("commit").status());
    if (theirs == first || ours != first) {
      return absl::FailedPreconditionError(
          "the connection goes through a pooler in transaction mode, and shared pools need whole "
          "sessions; set pool_mode = session for this database, or connect to the server itself");
    }
  }
  return absl::OkStatus();
}

absl::Status Connection::EndPreviousSession() {
  std::random_device random;
  if (session_key_ == 0) session_key_ = std::uniform_int_distribution<std::int64_t>(1)(random);
  bool awaits_standby = false;
  RETURN_IF_ERROR(
      Exchange({{"end_previous_session", {{"session_key", session_key_}}, [&](const Row& row) {
                   awaits_standby = row.Boolean("awaits_standby");
                 }}}));
  if (awaits_standby)
    return absl::UnavailableError("an earlier commit still waits for a synchronous standby");
  return Exchange({{"lock_session", {{"session_key", session_key_}}}});
}

// A search path in the URL is how installations are kept apart, so only its first schema counts.
// With none, the tables stay wherever the role's own path finds them.
absl::Status Connection::ChooseSchema(const std::string& search_path) {
  const auto set_path = [this](const std::string& path) {
    return Exchange({{"set_search_path", {{"path", Text{path}}}}});
  };
  if (!search_path.empty()) RETURN_IF_ERROR(set_path(search_path));
  ASSIGN_OR_RETURN(Row row, RunScript("find_schema"));
  row.Next();
  const std::string first = row.Bytes("first_in_path");
  const std::string found = row.Bytes("with_tables");
  if (first.empty()) {
    return absl::UnavailableError("no schema of the search path exists, or the role may use none");
  }
  if (!search_path.empty() && !found.empty() && found != first) {
    Log(Level::kWarning, "ignoring the tasks of a later schema in the search path",
        {{"schema", found}});
  }
  // Functions inherit this path. With pg_temp last, no caller's temporary table hides one of ours.
  return set_path((search_path.empty() && !found.empty() ? found : first) + ", pg_temp");
}

}  // namespace threadmill::service::postgres
