// The unary methods, in the Connect protocol.
#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "service/api/inflate.h"
#include "service/api/json.h"
#include "service/api/upload.h"
#include "service/base/text.h"
#include "service/http/call_responder.h"
#include "service/http/header_list.h"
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

using MaybeMessage = absl::StatusOr<std::unique_ptr<google::protobuf::Message>>;

// How a request's body holds its message.
struct BodyFormat {
  // It blocks if the body is in the spool.
  MaybeMessage Decode(Upload::Contents contents) const {
    ASSIGN_OR_RETURN(std::string body, std::move(contents).Read());
    if (is_gzip && !body.empty()) {
      const std::string compressed = std::exchange(body, {});
      RETURN_IF_ERROR(Inflate(std::array{std::string_view(compressed)}, largest,
                              [&body](std::string_view piece) { body += piece; }));
    }
    std::unique_ptr<google::protobuf::Message> message(
        google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
    if (body.empty()) return message;
    if (is_json) RETURN_IF_ERROR(FromJson(body, *message));
    if (!is_json && !message->ParseFromString(body)) return Garbled(*message);
    return message;
  }

  const google::protobuf::Descriptor* type;
  bool is_json;
  bool is_gzip;
  std::int64_t largest;  // Both as it is sent, and once it is decompressed.
};

std::int64_t LargestBody(const std::string& method, const Limits& limits) {
  // Base64 makes a payload a third larger.
  return kLargestOpenRequest + (method == "Submit" ? limits.payload_size / 3 * 4 : 0);
}

class ConnectResponder final : public CallResponder {
 public:
  ConnectResponder(Exchange& exchange, const Operation& operation, const BodyFormat& format)
      : CallResponder(exchange, operation), format_(format) {}

  void OnBody(std::string piece) override {
    is_reading_ = false;
    is_received_ = piece.empty();
    body_.Add(std::move(piece));
    Resume();
  }
  void OnTimer() override { GiveUp(absl::DeadlineExceededError("Connect-Timeout-Ms has passed")); }
  void Finish(const absl::Status& status) override { RespondWithConnectError(exchange(), status); }

 private:
  void ReceiveNext() override {
    body_.UseSpool(call().scope().spool());
    Waker()();
  }

  // A function with which any thread can have `Resume` called, unless this is gone by then.
  std::function<void()> Waker() {
    return [this, weak = weak_from_this(), loop = exchange().loop().shared_from_this()] {
      loop->Post([this, weak] {
        if (const auto self = weak.lock()) Resume();
      });
    };
  }

  void Resume() {
    if (!is_receiving() || exchange().has_begun()) return;
    if (const absl::Status status = ReceiveOrDecode(); !status.ok()) GiveUp(status);
  }

  absl::Status ReceiveOrDecode() {
    if (std::optional<MaybeMessage> decoded = decoding_.Take())
      return DeliverDecoded(*std::move(decoded));
    const std::int64_t size = std::max(exchange().request().content_length, body_.size());
    if (size > format_.largest) {
      return PayloadTooLarge(
          absl::StrCat("and the rest of the request are past ", format_.largest, " bytes"));
    }
    RETURN_IF_ERROR(body_.Expect(size));
    RETURN_IF_ERROR(body_.Flush());
    if (!is_received_ && body_.has_room() && !std::exchange(is_reading_, true))
      exchange().ReadBody();
    if (!is_received_ || body_.is_writing() || decoding_.is_busy()) return absl::OkStatus();
    Upload::Contents contents = body_.Take();
    if (!contents.file && !format_.is_gzip)
      return DeliverDecoded(format_.Decode(std::move(contents)));
    decoding_.Start(
        exchange().api().spool, Waker(),
        [format = format_, contents = std::move(contents)] { return format.Decode(contents); });
    return absl::OkStatus();
  }

  absl::Status DeliverDecoded(MaybeMessage message) {
    RETURN_IF_ERROR(message.status());
    Deliver(true, *std::move(message));
    return absl::OkStatus();
  }

  void SendNext(const google::protobuf::Message& reply) override {
    if (const v1::Task* task = TaskIn(reply)) exchange().AddHeader(kTaskIdField, task->id());
    exchange().Respond(
        200, format_.is_json ? "application/json" : "application/proto",
        format_.is_json ? ToJson(reply, JsonNames::kLowerCamelCase) : reply.SerializeAsString());
  }

  void GiveUp(const absl::Status& error) {
    if (exchange().has_begun()) return;
    OnGone();
    Finish(call().scope().Conceal(error));
  }

  const BodyFormat format_;
  Upload body_{exchange().api(), [this] { return Waker(); }};
  DiskJob<MaybeMessage> decoding_;
  bool is_reading_ = false;
  bool is_received_ = false;
};

}  // namespace

MaybeResponder ServeConnect(Exchange& exchange, const std::string& method) {
  const HttpRequest& request = exchange.request();
  const auto* const described =
      v1::Task::descriptor()->file()->service(0)->FindMethodByName(method);
  const bool is_json = Lists(request.Header("content-type"), "application/json");
  const std::string coding = ContentCodingOf(request);
  if (described == nullptr) {
    RespondWith(exchange, {404, "UNKNOWN_PATH", "there is no method " + Quoted(method)});
  } else if (described->server_streaming()) {
    RespondWithConnectError(
        exchange,
        absl::UnimplementedError(method + " is a stream; use gRPC, or the paths under /v1"));
  } else if (!is_json && !Lists(request.Header("content-type"), "application/proto")) {
    RespondWith(exchange, {415, "INVALID_REQUEST",
                           "Content-Type must be application/json or application/proto"});
  } else if (coding != "identity" && coding != "gzip") {
    exchange.AddHeader("Accept-Encoding", "gzip");
    RespondWithConnectError(exchange,
                            absl::UnimplementedError("Content-Encoding must be gzip or identity"));
  } else {
    if (std::int64_t limit = 0; absl::SimpleAtoi(request.Header("connect-timeout-ms"), &limit)) {
      exchange.WakeAfter(std::chrono::milliseconds(limit));
    }
    const BodyFormat format = {.type = described->input_type(),
                               .is_json = is_json,
                               .is_gzip = coding == "gzip",
                               .largest = LargestBody(method, exchange.api().limits())};
    return std::make_shared<ConnectResponder>(exchange, *FindOperation(method), format);
  }
  return nullptr;
}

}  // namespace threadmill::service
