// One connection to the database, made again whenever it has failed.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "service/backends/postgres/store/connection_options.h"
#include "service/backends/postgres/store/values.h"
#include "service/base/status.h"
#include "threadmill/duration.h"

namespace threadmill::service::postgres {

// With a name, each is an advisory lock under which replicas take turns. A transaction takes any
// `kQueue` locks last, and in the order of their names.
enum class LockKind : std::int32_t {
  kQueue = 1953328748,
  kClaims,
  kReruns,
  kFollowUps,
  kSchedules,
  kRetention,
};

template <typename T>
class Pending;

// Statements wait here until a result is needed, and then go to the database together. Those
// outside `Begin` and `Commit` that go together are one transaction.
//
// Its calls block, each for a limited time, so it belongs to one thread that serves no call. After
// any error it disconnects, which ends its transaction and drops the statements that wait.
class Connection {
 public:
  // How long a database may stay silent before it counts as hung.
  static constexpr std::chrono::seconds kTimeout{3};

  // `purpose` names it in logs and in pg_stat_activity.
  Connection(std::string url, std::string purpose)
      : url_(std::move(url)), purpose_(std::move(purpose)) {}

  // Connects if need be, and brings the schema up to date. FAILED_PRECONDITION if it is too new,
  // or if the connection goes through a pooler that does not keep sessions apart.
  absl::Status Open();
  bool is_open() const { return session_ != nullptr; }
  // Rises with each session. The next may lack what this one saw, as after a fail-over.
  std::int64_t session_number() const { return session_number_; }
  void Close() { session_.reset(); }

  // For work that no caller waits on, and that is tried until it is done: from now on a statement
  // gets longer each time that it runs out of time, so one that is merely slow gets through.
  void ExtendTimeouts() { extends_timeouts_ = true; }

  // A transaction may not stay idle for two seconds.
  void Begin() { Add("begin"); }
  void Lock(LockKind kind, const std::string& name) { Add("lock", LockKey(kind, name)); }
  Pending<bool> TryLock(LockKind kind, const std::string& name);
  // After an error, the transaction may or may not have been committed.
  absl::Status Commit();
  // Sends the statements that wait, and reads their results.
  absl::Status Flush();

  // For the files of this folder. A statement must always get the same arguments, in the same
  // order. `Query` makes each row a value with `read`.
  void Add(const char* statement, Arguments arguments = {},
           std::function<void(const Row&)> on_row = nullptr) {
    waiting_.push_back({statement, std::move(arguments), std::move(on_row)});
  }
  template <typename F>
  auto Query(const char* statement, Arguments arguments, F read);
  // For an open connection: runs several statements that have no arguments, and returns the rows of
  // the last, as text.
  absl::StatusOr<Row> RunScript(const std::string& name, Duration timeout = kTimeout);

  // From now on, each session listens for notifications.
  void Listen() { listens_ = true; }
  void Notify(const std::vector<std::string>& payloads);
  // What other sessions have notified, and a descriptor that is readable when there may be more.
  std::vector<std::string> TakeNotifications();
  int fd() const { return PQsocket(session_.get()); }

  // Whether the latest call failed, and was slow to.
  bool hung() const { return hung_; }
  // Whether it has failed lately, and what failed has not worked since. Thread-safe.
  bool is_failing() const { return Clock::now() < failing_until_.load(); }

 private:
  struct Statement {
    const char* name;
    Arguments arguments = {};
    std::function<void(const Row&)> on_row = nullptr;
  };

  static Arguments LockKey(LockKind kind, const std::string& name) {
    return {{"kind", static_cast<int>(kind)}, {"name", Text{name}}};
  }

  absl::Status Exchange(const std::vector<Statement>& statements);
  absl::Status Prepare(const Statement& statement);
  absl::Status Send(const Statement& statement);
  absl::StatusOr<Row> Await(Duration timeout);
  absl::Status Fail(absl::Status error, Deadline began);
  absl::Status ErrorOf(const PGresult* result) const;
  absl::Status LastError() const;

  // session_setup.cc
  absl::Status Connect();
  absl::Status Dial(const ConnectionOptions& options);
  absl::Status CheckOwnSession(const ConnectionOptions& options);
  absl::Status ChooseSchema(const std::string& search_path);
  absl::Status EndPreviousSession();

  const std::string url_;
  const std::string purpose_;
  bool extends_timeouts_ = false;
  bool listens_ = false;
  std::int64_t session_key_ = 0;  // Of the advisory lock that each of its sessions holds.

  std::unique_ptr<PGconn, void (*)(PGconn*)> session_{nullptr, PQfinish};
  std::int64_t session_number_ = 0;
  std::set<std::string, std::less<>> prepared_;
  std::vector<Statement> waiting_;

  absl::Status error_;
  std::string_view current_;  // The statement whose answer it waits for.
  std::string_view failed_;   // Empty if no statement was to blame for `error_`.
  int time_outs_ = 0;
  bool hung_ = false;
  Deadline retry_at_;
  std::atomic<Deadline> failing_until_ = Deadline();
};

// The rows of a statement that may not have been sent yet.
template <typename T>
class Pending {
 public:
  Pending(Connection& connection, std::shared_ptr<std::vector<T>> rows)
      : connection_(&connection), rows_(std::move(rows)) {}

  // Call it once, and not after the connection has returned an error.
  absl::StatusOr<std::vector<T>> Get() {
    // The connection holds the other reference until the statement has run.
    if (rows_.use_count() > 1) RETURN_IF_ERROR(connection_->Flush());
    return std::move(*rows_);
  }
  // For a statement that returns one row.
  absl::StatusOr<T> GetOne() {
    ASSIGN_OR_RETURN(std::vector<T> rows, Get());
    return std::move(rows.at(0));
  }

 private:
  Connection* connection_;
  std::shared_ptr<std::vector<T>> rows_;
};

template <typename F>
auto Connection::Query(const char* statement, Arguments arguments, F read) {
  using T = std::invoke_result_t<F, const Row&>;
  const auto rows = std::make_shared<std::vector<T>>();
  Add(statement, std::move(arguments),
      [rows, read = std::move(read)](const Row& row) { rows->push_back(read(row)); });
  return Pending<T>(*this, rows);
}

// For `Query`, if the statement gives task numbers.
inline std::int64_t ReadNumber(const Row& row) { return row.Bigint("number"); }

// Makes the tables, or migrates those of an earlier version, under a lock. FAILED_PRECONDITION if a
// later version has changed them in a way that this one cannot work with.
absl::Status Migrate(Connection& connection);

}  // namespace threadmill::service::postgres
