// How a `Connection` starts a session.

#include <random>
#include <vector>

#include "absl/strings/substitute.h"
#include "service/backends/postgres/store/connection.h"

namespace threadmill::service::postgres {
namespace {

// A queue's size changes faster than its statistics, so every statement is written for one index,
// and the planner is left no other way. A role's own time-outs would cut statements and idle
// sessions short; those set here free the locks of a client that has stopped. Some servers lack
// some of these, and do without.
constexpr const char* kSessionSettings = R"(
SET statement_timeout = 0;
SET default_transaction_isolation = 'read committed';
DO $$ DECLARE setting text[]; BEGIN
  FOREACH setting SLICE 1 IN ARRAY '{
      {plan_cache_mode, force_generic_plan}, {enable_seqscan, off}, {enable_bitmapscan, off},
      {jit, off}, {max_parallel_workers_per_gather, 0},
      {lock_timeout, 0}, {transaction_timeout, 0}, {idle_session_timeout, 0},
      {idle_in_transaction_session_timeout, 2s}, {client_connection_check_interval, 1s},
      {tcp_user_timeout, 10s}, {tcp_keepalives_idle, 10s}}'::text[] LOOP
    BEGIN
      PERFORM set_config(setting[1], setting[2], false);
    EXCEPTION WHEN OTHERS THEN
    END;
  END LOOP;
END $$)";

// A session that waits for a standby does not notice that its client has left. Ending it would
// make its commit visible, though a fail-over could still lose that.
constexpr const char* kEndPreviousSession = R"(
DO $$$$ DECLARE previous record; BEGIN
  IF pg_try_advisory_lock($0) THEN RETURN; END IF;
  FOR previous IN SELECT pid, wait_event FROM pg_locks JOIN pg_stat_activity USING (pid)
      WHERE locktype = 'advisory' AND granted AND classid::bigint << 32 | objid::bigint = $0 LOOP
    IF previous.wait_event = 'SyncRep' THEN
      RAISE 'an earlier commit still waits for a synchronous standby';
    END IF;
    PERFORM pg_terminate_backend(previous.pid);
  END LOOP;
  PERFORM pg_advisory_lock($0);
END $$$$)";

absl::StatusOr<std::string> ServerProcess(Connection& connection, const char* prefix = "") {
  ASSIGN_OR_RETURN(const Rows rows,
                   connection.Script(absl::StrCat(prefix, "SELECT pg_backend_pid()")));
  return rows[0].Bytes();
}

}  // namespace

absl::Status Connection::Connect() {
  const ConnectionOptions options =
      ConnectionOptions::From(url_, {{"connect_timeout", std::to_string(kTimeout.count())},
                                     {"application_name", "threadmill " + purpose_},
                                     {"target_session_attrs", "read-write"}});
  RETURN_IF_ERROR(Dial(options));
  RETURN_IF_ERROR(CheckOwnSession(options));
  RETURN_IF_ERROR(Script(absl::StrCat(kSessionSettings, ";", on_connect_)).status());
  RETURN_IF_ERROR(EndPreviousSession());
  return Migrate(*this, options.search_path);
}

absl::Status Connection::Dial(const ConnectionOptions& options) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : options.keywords) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  keys.push_back(nullptr);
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
    ASSIGN_OR_RETURN(const std::string theirs, ServerProcess(other, "BEGIN;"));
    ASSIGN_OR_RETURN(const std::string ours, theirs == first ? theirs : ServerProcess(*this));
    RETURN_IF_ERROR(other.Script("COMMIT").status());
    if (theirs == first || ours != first) {
      return absl::FailedPreconditionError(
          "the connection goes through a pooler in transaction mode, and durable pools need whole "
          "sessions; set pool_mode = session for this database, or connect to the server itself");
    }
  }
  return absl::OkStatus();
}

absl::Status Connection::EndPreviousSession() {
  std::random_device random;
  if (lock_key_ == 0) lock_key_ = std::uniform_int_distribution<std::int64_t>(1)(random);
  return Script(absl::Substitute(kEndPreviousSession, lock_key_)).status();
}

}  // namespace threadmill::service::postgres
