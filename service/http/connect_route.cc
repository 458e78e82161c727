// The unary methods, in the Connect protocol.
#include "absl/strings/numbers.h"
#include "service/api/json.h"
#include "service/base/text.h"
#include "service/http/call_responder.h"
#include "service/http/request_fields.h"
#include "service/http/router.h"

namespace threadmill::service {
namespace {

void RespondWithConnectError(Exchange& exchange, const absl::Status& error) {
  const std::string code = absl::AsciiStrToLower(absl::StatusCodeToString(error.code()));
  AddRefusalHeaders(exchange, error);
  exchange.Respond(absl::IsInvalidArgument(error) ? 400 : HttpStatusOf(error), "application/json",
                   absl::StrCat(R"({"code":")", code, R"(","message":)",
                                JsonString(Shortened(MessageOf(error))), "}\n"));
}

class ConnectResponder final : public CallResponder {
 public:
  ConnectResponder(Exchange& exchange, const Operation& operation, bool is_json)
      : CallResponder(exchange, operation), is_json_(is_json) {
    // Base64 makes a payload a third larger.
    if (operation.name == std::string_view("Submit"))
      largest_ += exchange.api().limits().payload_size / 3 * 4;
  }

  void OnBody(std::string piece) override {
    if (piece.empty()) return Deliver(true);
    body_ += piece;
    ReceiveNext();
  }
  void OnTimer() override { GiveUp(absl::DeadlineExceededError("Connect-Timeout-Ms has passed")); }

  absl::Status Decode(google::protobuf::Message& message, std::int64_t /*limit*/) override {
    const std::string body = std::exchange(body_, {});
    if (is_json_) return FromJson(body.empty() ? "{}" : body, message);
    return message.ParseFromString(body) ? absl::OkStatus() : Garbled(message);
  }
  void Finish(const absl::Status& status) override { RespondWithConnectError(exchange(), status); }

 private:
  void ReceiveNext() override {
    if (std::max<std::int64_t>(exchange().request().content_length, std::ssize(body_)) <= largest_)
      return exchange().ReadBody();
    Soon([this] {
      GiveUp(PayloadTooLarge(
          absl::StrCat("and the rest of the request are past ", largest_, " bytes")));
    });
  }

  void SendNext(const google::protobuf::Message& reply) override {
    if (const v1::Task* task = TaskIn(reply)) exchange().AddHeader(kTaskIdField, task->id());
    exchange().Respond(
        200, is_json_ ? "application/json" : "application/proto",
        is_json_ ? ToJson(reply, JsonNames::kLowerCamelCase) : reply.SerializeAsString());
  }

  void GiveUp(const absl::Status& error) {
    if (exchange().has_begun()) return;
    OnGone();
    Finish(error);
  }

  const bool is_json_;
  std::int64_t largest_ = kLargestOpenRequest;
  std::string body_;
};

}  // namespace

MaybeResponder ServeConnect(Exchange& exchange, const std::string& method) {
  const HttpRequest& request = exchange.request();
  const auto* const described =
      v1::Task::descriptor()->file()->service(0)->FindMethodByName(method);
  const bool is_json = Lists(request.Header("content-type"), "application/json");
  const std::string& encoding = request.Header("content-encoding");
  if (described == nullptr) {
    RespondWith(exchange, {404, "UNKNOWN_PATH", "there is no method " + Quoted(method)});
  } else if (described->server_streaming()) {
    RespondWithConnectError(
        exchange,
        absl::UnimplementedError(method + " is a stream; use gRPC, or the paths under /v1"));
  } else if (!is_json && !Lists(request.Header("content-type"), "application/proto")) {
    RespondWith(exchange, {415, "INVALID_REQUEST",
                           "Content-Type must be application/json or application/proto"});
  } else if (!encoding.empty() && encoding != "identity") {
    RespondWithConnectError(exchange,
                            absl::UnimplementedError("Content-Encoding must be identity"));
  } else {
    if (std::int64_t limit = 0; absl::SimpleAtoi(request.Header("connect-timeout-ms"), &limit)) {
      exchange.WakeAfter(std::chrono::milliseconds(limit));
    }
    return std::make_shared<ConnectResponder>(exchange, *FindOperation(method), is_json);
  }
  return nullptr;
}

}  // namespace threadmill::service
