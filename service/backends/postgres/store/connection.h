// One connection to the database, made again whenever it has failed.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "service/backends/postgres/store/connection_options.h"
#include "service/backends/postgres/store/values.h"
#include "threadmill/duration.h"

namespace threadmill::service::postgres {

// With a name, each is an advisory lock under which replicas take turns. Admissions to a pool take
// the number below the first.
enum class LockKind : std::int32_t { kClaims = 1953328749, kReruns, kFollowUps, kSchedules };

// Its calls block, each for a limited time, so it belongs to one thread that serves no gRPC call.
// After any error it disconnects, and for a moment it answers every call with that error.
class Connection {
 public:
  // How long a database may stay silent before it counts as hung.
  static constexpr std::chrono::seconds kTimeout{3};

  // `purpose` names it in logs and in pg_stat_activity. `on_connect` is SQL for each new session.
  Connection(std::string url, std::string purpose, const char* on_connect = "")
      : url_(std::move(url)), purpose_(std::move(purpose)), on_connect_(on_connect) {}

  // Connects if need be, and brings the schema up to date. FAILED_PRECONDITION if it is too new,
  // or if the connection goes through a pooler that does not keep sessions apart.
  absl::Status Open();

  // For work that no caller waits on, and that is tried until it is done: from now on a statement
  // gets longer each time that it runs out of time, so one that is merely slow gets through.
  void ExtendTimeouts() { extends_timeouts_ = true; }

  bool is_open() const { return session_ != nullptr; }
  void Close() { session_.reset(); }

  // Runs one statement, in the form that `ExpandStatement` takes, as a transaction. It is prepared
  // once, so `sql` must be a constant that always comes with the same arguments in the same order.
  // After an error it may or may not have been committed.
  absl::StatusOr<Rows> Run(const char* sql, Arguments arguments = {});

  // Makes the statements up to `Commit` one transaction, which first waits for the advisory lock
  // that `kind` and `name` stand for. An error ends it. It may not stay idle for two seconds.
  void BeginLocked(LockKind kind, const std::string& name);
  // Within a transaction, these two spare a round trip: they are sent with the next `Run` or
  // `Commit`, follow its statement, and fail with it.
  void RunAfterNext(const char* sql, Arguments arguments);
  void CommitAfterNext() { commits_next_ = true; }
  // Does nothing if the transaction has been committed.
  absl::Status Commit();

  // For setting up a session: runs statements that have no arguments, and returns the rows of the
  // last, as text.
  absl::StatusOr<Rows> Script(const std::string& sql, Duration timeout = kTimeout);

  // `text` as an SQL literal.
  std::string Literal(const std::string& text) const;

  // What other sessions have notified, and a descriptor that is readable when there may be more.
  std::vector<std::string> TakeNotifications();
  int fd() const { return PQsocket(session_.get()); }

  // Whether the latest call failed, and was slow to.
  bool hung() const { return hung_; }

 private:
  struct Statement {
    const char* sql;
    Arguments arguments = {};
  };

  // Returns the rows of `statements[wanted]`.
  absl::StatusOr<Rows> Exchange(const std::vector<Statement>& statements, std::size_t wanted);
  absl::Status Prepare(const Statement& statement);
  absl::Status Send(const Statement& statement);
  // session_setup.cc
  absl::Status Connect();
  absl::Status Dial(const ConnectionOptions& options);
  absl::Status CheckOwnSession(const ConnectionOptions& options);
  absl::Status EndPreviousSession();

  absl::StatusOr<Rows> Await(Duration timeout);
  absl::Status Fail(absl::Status error, Deadline began);
  absl::Status LastError() const;

  const std::string url_;
  const std::string purpose_;
  const char* const on_connect_;
  std::int64_t lock_key_ = 0;  // Of the advisory lock that each of its sessions holds.
  std::unique_ptr<PGconn, void (*)(PGconn*)> session_{nullptr, PQfinish};
  std::map<const char*, std::string> prepared_;
  absl::Status error_;
  Deadline retry_at_;
  bool hung_ = false;
  bool in_transaction_ = false;
  std::vector<Statement> before_next_;
  std::vector<Statement> after_next_;
  bool commits_next_ = false;
  bool extends_timeouts_ = false;
  std::map<const char*, int> time_outs_;  // In a row, by statement.
};

// Applies the steps of schema.cc that the database lacks, under a lock. FAILED_PRECONDITION if a
// later version has changed it in a way that this one cannot work with.
// It leaves the session with the tables' schema as its whole search path.
absl::Status Migrate(Connection& connection, const std::string& search_path);

}  // namespace threadmill::service::postgres
