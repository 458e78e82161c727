#include "service/backends/postgres/store/connection.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "service/backends/postgres/store/statements.h"
#include "service/base/log.h"
#include "service/base/poll.h"
#include "service/base/units.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::chrono::milliseconds kRetryAfter(100);
// Work that has failed is tried again well within this time. If it is not, it was given up.
constexpr std::chrono::seconds kFailureMemory(5);
// A statement gets a second more for each of these that it carries.
constexpr std::int64_t kBytesPerSecond = 8 * kMiB;
constexpr int kMostDoublings = 3;

// libpq and the server put parts of the URL, which is a secret, in quotes.
std::string WithoutQuoted(const char* message) {
  std::vector<std::string> parts = absl::StrSplit(absl::StripAsciiWhitespace(message), '"');
  for (std::size_t i = 1; i < parts.size(); i += 2) parts[i] = "...";
  return absl::StrJoin(parts, "\"");
}

std::int64_t SizeOf(const Arguments& arguments) {
  std::int64_t bytes = 0;
  for (const Argument& argument : arguments) bytes += std::ssize(argument.value.bytes);
  return bytes;
}

}  // namespace

absl::Status Connection::Open() {
  if (PQtransactionStatus(session_.get()) == PQTRANS_INTRANS) return absl::OkStatus();
  // A server that went away while the session was idle leaves an error message, then end of file.
  for (int reads = 0; reads < 2 && session_; ++reads) {
    std::array fds = {Readable(fd())};
    Poll(fds, Deadline());
    if (fds[0].revents == 0) break;
    if (PQconsumeInput(session_.get()) == 0) session_.reset();
  }
  if (session_) return absl::OkStatus();
  const Deadline began = Clock::now();
  if (began < retry_at_) return error_;
  const absl::Status connected = Connect();
  current_ = {};
  return connected.ok() ? connected : Fail(connected, began);
}

Pending<bool> Connection::TryLock(LockKind kind, const std::string& name) {
  return Query("try_lock", LockKey(kind, name),
               [](const Row& row) { return row.Boolean("is_locked"); });
}

absl::Status Connection::Commit() {
  Add("commit");
  return Flush();
}

absl::Status Connection::Flush() {
  std::vector<Statement> statements = std::exchange(waiting_, {});
  // A transaction counts as idle until a whole message has come, so a small one goes first.
  if (!statements.empty() && SizeOf(statements.front().arguments) > kMiB) {
    statements.insert(statements.begin(), {"read_clock"});
  }
  const Deadline forgotten_at = failing_until_;
  if (is_failing()) failing_until_ = kNever;  // However long this try takes.
  const absl::Status opened = Open();
  const Deadline began = Clock::now();
  const absl::Status sent = opened.ok() ? Exchange(statements) : absl::OkStatus();
  if (!sent.ok()) return Fail(sent, began);
  if (failing_until_.load() == kNever) failing_until_ = forgotten_at;
  RETURN_IF_ERROR(opened);
  hung_ = false;
  const bool has_recovered = failed_.empty() || began >= forgotten_at ||
                             std::ranges::count(statements, failed_, &Statement::name) > 0;
  if (!error_.ok() && has_recovered) {
    Log(Level::kInfo, "database is back", {{"connection", purpose_}});
    error_ = absl::OkStatus();
    time_outs_ = 0;
    failing_until_ = Deadline();
  }
  return absl::OkStatus();
}

absl::StatusOr<Row> Connection::RunScript(const std::string& name, Duration timeout) {
  if (PQsendQuery(session_.get(), StatementText(name).c_str()) == 0) return LastError();
  return Await(timeout);
}

absl::Status Connection::Exchange(const std::vector<Statement>& statements) {
  std::int64_t bytes = 0;
  for (const Statement& statement : statements) {
    RETURN_IF_ERROR(Prepare(statement));
    bytes += SizeOf(statement.arguments);
  }
  if (PQenterPipelineMode(session_.get()) == 0) return LastError();
  for (const Statement& statement : statements) RETURN_IF_ERROR(Send(statement));
  if (PQpipelineSync(session_.get()) == 0) return LastError();

  const Duration timeout =
      (kTimeout + std::chrono::seconds(bytes / kBytesPerSecond)) * (1 << time_outs_);
  for (const Statement& statement : statements) {
    current_ = statement.name;
    absl::StatusOr<Row> row = Await(timeout);
    // The server answers only after the last statement, so the largest gets the blame for a delay.
    if (absl::IsDeadlineExceeded(row.status())) {
      const auto size = [](const Statement& each) { return SizeOf(each.arguments); };
      current_ = std::ranges::max_element(statements, {}, size)->name;
    }
    RETURN_IF_ERROR(row.status());
    while (statement.on_row && row->Next()) statement.on_row(*row);
  }
  RETURN_IF_ERROR(Await(timeout).status());  // The answer to the sync.
  return PQexitPipelineMode(session_.get()) == 0 ? LastError() : absl::OkStatus();
}

absl::Status Connection::Prepare(const Statement& statement) {
  current_ = statement.name;
  if (prepared_.contains(current_)) return absl::OkStatus();
  prepared_.emplace(current_);
  std::vector<Oid> types;
  types.reserve(statement.arguments.size());
  for (const Argument& argument : statement.arguments) types.push_back(argument.value.type);
  const std::string text = StatementText(statement.name, statement.arguments);
  if (PQsendPrepare(session_.get(), statement.name, text.c_str(), static_cast<int>(types.size()),
                    types.data()) == 0) {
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
  const int sent =
      PQsendQueryPrepared(session_.get(), statement.name, static_cast<int>(values.size()),
                          values.data(), lengths.data(), binary.data(), /*resultFormat=*/1);
  return sent == 0 ? LastError() : absl::OkStatus();
}

absl::StatusOr<Row> Connection::Await(Duration timeout) {
  PGconn* const session = session_.get();
  Row last(nullptr);
  for (Deadline deadline = After(timeout);;) {
    const int unsent = PQflush(session);
    if (unsent < 0) return LastError();
    while (PQisBusy(session) == 0) {
      Row next(PQgetResult(session));
      if (next.result() == nullptr) return last;
      if (PQresultStatus(next.result()) == PGRES_FATAL_ERROR) return ErrorOf(next.result());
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

void Connection::Notify(const std::vector<std::string>& payloads) {
  Add("notify", {{"payloads", Array(payloads, [](auto& payload) { return Text{payload}; })}});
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

// UNAVAILABLE means that the session was lost, for which no statement is to blame.
absl::Status Connection::Fail(absl::Status error, Deadline began) {
  failed_ = absl::IsUnavailable(error) ? "" : current_;
  if (error != error_) {
    Log(Level::kWarning, "database is unavailable",
        {{"connection", purpose_},
         {"error", absl::StrCat(error.message(), failed_.empty() ? "" : ", in statement ",
                                std::string(failed_))}});
  }
  if (extends_timeouts_ && absl::IsDeadlineExceeded(error))
    time_outs_ = std::min(time_outs_ + 1, kMostDoublings);
  session_.reset();
  waiting_.clear();
  hung_ = Clock::now() - began >= kTimeout / 3;
  retry_at_ = After(kRetryAfter);
  failing_until_ = After(kFailureMemory);
  return error_ = std::move(error);
}

// Only the main message, since the detail could quote a client's data.
absl::Status Connection::ErrorOf(const PGresult* result) const {
  const char* const message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const char* const severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
  if (message == nullptr || severity == nullptr) return LastError();
  return std::string_view(severity) == "ERROR" ? absl::AbortedError(message)
                                               : absl::UnavailableError(message);
}

absl::Status Connection::LastError() const {
  return absl::UnavailableError(WithoutQuoted(PQerrorMessage(session_.get())));
}

}  // namespace threadmill::service::postgres
