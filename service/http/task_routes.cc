// The paths under /v1.
#include "service/http/event_stream_responder.h"
#include "service/http/header_list.h"
#include "service/http/result_responder.h"
#include "service/http/router.h"

namespace threadmill::service {
namespace {

// For an operation that takes one message, and answers with a task.
class TaskResponder final : public CallResponder {
 public:
  using CallResponder::CallResponder;

 private:
  void OnBody(std::string /*piece*/) override {}
  void SendNext(const google::protobuf::Message& reply) override {
    v1::Task task = *TaskIn(reply);
    task.clear_output();
    exchange().AddHeader(kTaskIdField, task.id());
    exchange().Respond(200, "application/json", ToJson(task) + "\n");
  }
};

}  // namespace

MaybeResponder ServeRun(Exchange& exchange, const std::string& handler) {
  const HttpRequest& request = exchange.request();
  if (ContentCodingOf(request) != "identity") {
    exchange.AddHeader("Accept-Encoding", "identity");
    RespondWith(exchange, {415, "INVALID_REQUEST",
                           "a body is not decoded, so send it with no Content-Encoding"});
    return nullptr;
  }
  v1::RunRequest first;
  ASSIGN_OR_RETURN(*first.mutable_request(), ReadSubmission(request, handler));
  if (Lists(request.Header("prefer"), "respond-async")) {
    return std::make_shared<ResultResponder>(exchange, Delivery::kAdmission, std::move(first));
  }
  if (PrefersEvents(request.Header("accept"), OutputTypeOf(exchange.api(), handler))) {
    return std::make_shared<EventStreamResponder>(exchange, std::move(first));
  }
  return std::make_shared<ResultResponder>(exchange, Delivery::kResult, std::move(first));
}

MaybeResponder ServeGetTask(Exchange& exchange, const std::string& id) {
  auto request = std::make_unique<v1::GetTaskRequest>();
  request->set_id(id);
  ASSIGN_OR_RETURN(const StringMap query, ReadQuery(exchange.request().query));
  for (const auto& [name, value] : query) {
    if (name != "wait") return Invalid("the query has ", Quoted(name), "; it takes only wait");
    RETURN_IF_ERROR(ReadDuration("wait", value, *request->mutable_wait_timeout()));
  }
  return std::make_shared<TaskResponder>(exchange, *FindOperation("GetTask"), std::move(request));
}

MaybeResponder ServeCancelTask(Exchange& exchange, const std::string& id) {
  auto request = std::make_unique<v1::CancelTaskRequest>();
  request->set_id(id);
  return std::make_shared<TaskResponder>(exchange, *FindOperation("CancelTask"),
                                         std::move(request));
}

MaybeResponder ServeOutput(Exchange& exchange, const std::string& id) {
  v1::WatchTaskRequest request;
  request.set_id(id);
  return std::make_shared<ResultResponder>(exchange, Delivery::kResult, std::move(request));
}

// An EventSource connects again whenever a stream ends, unless it gets 204.
MaybeResponder ServeEvents(Exchange& exchange, const std::string& id) {
  const std::string& last_seen = exchange.request().Header("last-event-id");
  if (last_seen == EventStreamResponder::kEndId) {
    exchange.Respond(204, nullptr, "");
    return nullptr;
  }
  v1::WatchTaskRequest request;
  request.set_id(id);
  RETURN_IF_ERROR(EventStreamResponder::ReadEventId(last_seen, request));
  return std::make_shared<EventStreamResponder>(exchange, request);
}

}  // namespace threadmill::service
