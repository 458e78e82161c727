#include "service/http/problem.h"

#include <boost/beast/http/status.hpp>
#include <map>

#include "service/api/call.h"
#include "service/api/json.h"
#include "service/base/text.h"

namespace threadmill::service {

const char* StatusPhrase(int status) {
  return boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(status)).data();
}

void RespondWith(Exchange& exchange, const Problem& problem) {
  exchange.Respond(
      problem.status, "application/problem+json",
      absl::StrCat(R"({"status":)", problem.status, R"(,"title":")", StatusPhrase(problem.status),
                   R"(","reason":)", JsonString(problem.reason), R"(,"detail":)",
                   JsonString(Shortened(problem.detail)),
                   problem.task != nullptr ? R"(,"task":)" + ToJson(*problem.task) : "", "}\n"));
}

void RespondWith(Exchange& exchange, const absl::Status& refusal) {
  AddRefusalHeaders(exchange, refusal);
  RespondWith(exchange, {HttpStatusOf(refusal), NameOf(ReasonOf(refusal)), MessageOf(refusal)});
}

Problem ProblemOf(const v1::Task& task) {
  int status = task.has_start_time() && task.state() != v1::TASK_STATE_EXPIRED ? 502 : 503;
  if (task.state() == v1::TASK_STATE_TIMED_OUT) status = 504;
  if (task.failure().reason() == Failure{FailureReason::kInvalidInput}.ReasonName()) status = 422;
  return {status, task.failure().reason(), task.failure().message(), &task};
}

int HttpStatusOf(const absl::Status& refusal) {
  using enum absl::StatusCode;
  static const std::map<absl::StatusCode, int> kStatuses = {
      {kInvalidArgument, 400},   {kFailedPrecondition, 400}, {kUnauthenticated, 401},
      {kPermissionDenied, 403},  {kNotFound, 404},           {kAlreadyExists, 409},
      {kResourceExhausted, 429}, {kUnimplemented, 501},      {kUnavailable, 503},
      {kDeadlineExceeded, 504}};
  if (IsTooLarge(refusal)) return 413;
  return kStatuses.contains(refusal.code()) ? kStatuses.at(refusal.code()) : 500;
}

void AddRefusalHeaders(Exchange& exchange, const absl::Status& refusal) {
  exchange.AddHeader("Threadmill-Reason", NameOf(ReasonOf(refusal)));
  if (const std::string id = TaskIdOf(refusal); !id.empty()) exchange.AddHeader(kTaskIdField, id);
  if (absl::IsUnauthenticated(refusal)) exchange.AddHeader("WWW-Authenticate", "Bearer");
  if (const Duration wait = RetryAfter(refusal, 0).value_or(Duration()); wait > Duration()) {
    exchange.AddHeader("Retry-After",
                       std::to_string(std::chrono::ceil<std::chrono::seconds>(wait).count()));
  }
}

}  // namespace threadmill::service
