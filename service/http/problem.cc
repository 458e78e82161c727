#include "service/http/problem.h"

#include <boost/beast/http/status.hpp>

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
  return {status, task.failure().reason(), task.failure().message(), &task};
}

int HttpStatusOf(const absl::Status& refusal) {
  using enum absl::StatusCode;
  switch (refusal.code()) {
    case kInvalidArgument:
      return IsTooLarge(refusal) ? 413 : 400;
    case kFailedPrecondition:
      return 400;
    case kUnauthenticated:
      return 401;
    case kPermissionDenied:
      return 403;
    case kNotFound:
      return 404;
    case kAlreadyExists:
      return 409;
    case kResourceExhausted:
      return 429;
    case kUnimplemented:
      return 501;
    case kUnavailable:
      return 503;
    case kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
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
