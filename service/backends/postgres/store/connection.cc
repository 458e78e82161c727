#include "service/backends/postgres/store/connection.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "service/base/log.h"
#include "service/base/poll.h"
#include "service/base/status.h"
#include "service/base/units.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::chrono::milliseconds kRetryAfter(100);
// A statement gets a second more for each of these that it carries.
constexpr std::int64_t kBytesPerSecond = 8 * kMiB;
constexpr int kMostDoublings = 3;

// libpq and the server put parts of the URL, which is a secret, in quotes.
std::string WithoutQuoted(const char* message) {
  std::vector<std::string> parts = absl::StrSplit(absl::StripAsciiWhitespace(message), '"');
  for (std::size_t i = 1; i < parts.size(); i += 2) parts[i] = "...";
  return absl::StrJoin(parts, "\"");
}

}  // namespace

absl::Status Connection::Open() {
  // A server that went away while the session was idle leaves an error message, then end of file.
  for (int reads = 0; reads < 2 && session_; ++reads) {
    std::array fds = {Readable(fd())};
    Poll(fds, Deadline());
    if (fds[0].revents == 0) break;
    if (PQconsumeInput(session_.get()) == 0) session_.reset();
  }
  if (session_) return absl::OkStatus();
  const Deadline began = Clock::now();
  if (in_transaction_) return Fail(absl::UnavailableError("it left during a transaction"), began);
  if (began < retry_at_) return error_;
  const absl::Status connected = Connect();
  return connected.ok() ? connected : Fail(connected, began);
}

absl::StatusOr<Rows> Connection::Script(const std::string& sql, Duration timeout) {
  if (PQsendQuery(session_.get(), sql.c_str()) == 0) return LastError();
  return Await(timeout);
}

void Connection::BeginLocked(LockKind kind, const std::string& name) {
  before_next_ = {{"BEGIN"},
                  {"SELECT pg_advisory_xact_lock(@kind::int, hashtext(@name))",
                   {{"kind", Bigint(static_cast<int>(kind))}, {"name", Text(name)}}}};
}

void Connection::RunAfterNext(const char* sql, Arguments arguments) {
  after_next_.push_back({sql, std::move(arguments)});
}

absl::Status Connection::Commit() {
  if (!in_transaction_) return absl::OkStatus();
  CommitAfterNext();
  return Run("SELECT").status();
}

std::string Connection::Literal(const std::string& text) const {
  const Owned<char, PQfreemem> literal(PQescapeLiteral(session_.get(), text.data(), text.size()));
  return literal ? literal.get() : "NULL";
}

absl::StatusOr<Rows> Connection::Run(const char* sql, Arguments arguments) {
  std::vector<Statement> statements = std::exchange(before_next_, {});
  const std::size_t wanted = statements.size();
  statements.push_back({sql, std::move(arguments)});
  std::ranges::move(std::exchange(after_next_, {}), std::back_inserter(statements));
  const bool commits = std::exchange(commits_next_, false);
  if (commits) statements.push_back({"COMMIT"});

  RETURN_IF_ERROR(Open());
  const Deadline began = Clock::now();
  absl::StatusOr<Rows> rows = Exchange(statements, wanted);
  if (!rows.ok()) return Fail(rows.status(), began);
  in_transaction_ = (in_transaction_ || wanted > 0) && !commits;
  if (!error_.ok()) Log(Level::kInfo, "database is back", {{"connection", purpose_}});
  error_ = absl::OkStatus();
  hung_ = false;
  return rows;
}

absl::StatusOr<Rows> Connection::Exchange(const std::vector<Statement>& statements,
                                          std::size_t wanted) {
  std::int64_t bytes = 0;
  for (const Statement& statement : statements) {
    RETURN_IF_ERROR(Prepare(statement));
    for (const Argument& argument : statement.arguments) bytes += std::ssize(argument.value.bytes);
  }
  if (PQenterPipelineMode(session_.get()) == 0) return LastError();
  for (const Statement& statement : statements) RETURN_IF_ERROR(Send(statement));
  if (PQpipelineSync(session_.get()) == 0) return LastError();

  int& time_outs = time_outs_[statements[wanted].sql];
  const Duration timeout =
      (kTimeout + std::chrono::seconds(bytes / kBytesPerSecond)) * (1 << time_outs);
  Rows rows(nullptr);
  // The last answer is to the sync, which commits unless there was a BEGIN.
  for (std::size_t i = 0; i <= statements.size(); ++i) {
    absl::StatusOr<Rows> answer = Await(timeout);
    if (!answer.ok()) {
      const bool timed_out = extends_timeouts_ && absl::IsDeadlineExceeded(answer.status());
      time_outs = timed_out ? std::min(time_outs + 1, kMostDoublings) : 0;
      return answer;
    }
    if (i == wanted) rows = *std::move(answer);
  }
  time_outs = 0;
  if (PQexitPipelineMode(session_.get()) == 0) return LastError();
  return rows;
}

absl::Status Connection::Prepare(const Statement& statement) {
  const auto [entry, is_new] =
      prepared_.try_emplace(statement.sql, std::to_string(prepared_.size()));
  if (!is_new) return absl::OkStatus();
  std::vector<Oid> types;
  types.reserve(statement.arguments.size());
  for (const Argument& argument : statement.arguments) types.push_back(argument.value.type);
  const std::string text = ExpandStatement(statement.sql, statement.arguments);
  if (PQsendPrepare(session_.get(), entry->second.c_str(), text.c_str(),
                    static_cast<int>(types.size()), types.data()) == 0) {
    return LastError();
  }
  return Await(kTimeout).status();
}

absl::Status Connection::Send(const Statement& statement) {
  std::vector<const char*> values;
  std::vector<int> lengths;
  for (const Argument& argument : statement.arguments) {
    values.push_back(argument.value.bytes.data());
    lengths.push_back(static_cast<int>(argument.value.bytes.size()));
  }
  const std::vector<int> binary(values.size(), 1);
  const int sent = PQsendQueryPrepared(session_.get(), prepared_.at(statement.sql).c_str(),
                                       static_cast<int>(values.size()), values.data(),
                                       lengths.data(), binary.data(), /*resultFormat=*/1);
  return sent == 0 ? LastError() : absl::OkStatus();
}

absl::StatusOr<Rows> Connection::Await(Duration timeout) {
  PGconn* const session = session_.get();
  Rows last(nullptr);
  for (Deadline deadline = After(timeout);;) {
    const int unsent = PQflush(session);
    if (unsent < 0) return LastError();
    while (PQisBusy(session) == 0) {
      Rows next(PQgetResult(session));
      if (next.get() == nullptr) return last;
      if (PQresultStatus(next.get()) == PGRES_FATAL_ERROR) {
        // Its detail could quote a client's data.
        const char* const message = PQresultErrorField(next.get(), PG_DIAG_MESSAGE_PRIMARY);
        return message == nullptr ? LastError() : absl::UnavailableError(message);
      }
      last = std::move(next);
    }
    std::array fds = {Readable(fd())};
    if (unsent > 0) fds[0].events |= POLLOUT;
    Poll(fds, deadline);
    if (fds[0].revents != 0) {
      if (PQconsumeInput(session) == 0) return LastError();
      deadline = After(timeout);
    } else if (Clock::now() >= deadline) {
      return absl::DeadlineExceededError("it did not answer within " + FormatDuration(timeout));
    }
  }
}

std::vector<std::string> Connection::TakeNotifications() {
  std::vector<std::string> payloads;
  while (PGnotify* const notification = PQnotifies(session_.get())) {
    if (notification->be_pid != PQbackendPID(session_.get())) {
      payloads.emplace_back(notification->extra);
    }
    PQfreemem(notification);
  }
  return payloads;
}

absl::Status Connection::Fail(absl::Status error, Deadline began) {
  if (error != error_) {
    Log(Level::kWarning, "database is unavailable",
        {{"connection", purpose_}, {"error", MessageOf(error)}});
  }
  session_.reset();
  in_transaction_ = false;
  hung_ = Clock::now() - began >= kTimeout / 3;
  retry_at_ = After(kRetryAfter);
  return error_ = std::move(error);
}

absl::Status Connection::LastError() const {
  return absl::UnavailableError(WithoutQuoted(PQerrorMessage(session_.get())));
}

}  // namespace threadmill::service::postgres
