#include "service/grpc/grpc_call.h"

#include <span>
#include <vector>

#include <grpc/byte_buffer.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include "absl/strings/numbers.h"
#include "service/api/inflate.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

using Message = google::protobuf::Message;
using Codec = grpc::SerializationTraits<Message>;

constexpr const char* kTaskIdHeader = "threadmill-task-id";

grpc::ByteBuffer Serialize(const Message& message) {
  grpc::ByteBuffer bytes;
  bool owned = false;
  Codec::Serialize(message, &bytes, &owned);  // The limits keep a reply far below what could fail.
  return bytes;
}

// gRPC would apply no limit. It does nothing if `message` is not compressed.
absl::Status Decompress(grpc::ByteBuffer& message, std::int64_t limit) {
  // A ByteBuffer is a pointer to this, and has no other way to tell that it is compressed.
  const grpc_byte_buffer* const buffer = *reinterpret_cast<grpc_byte_buffer**>(&message);
  if (buffer == nullptr || buffer->data.raw.compression == GRPC_COMPRESS_NONE) {
    return absl::OkStatus();
  }
  std::vector<std::string_view> compressed;
  const grpc_slice_buffer& slices = buffer->data.raw.slice_buffer;
  for (const grpc_slice& slice : std::span(slices.slices, slices.count)) {
    compressed.emplace_back(reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)),
                            GRPC_SLICE_LENGTH(slice));
  }
  std::vector<grpc::Slice> pieces;
  RETURN_IF_ERROR(Inflate(compressed, limit, [&pieces](std::string_view piece) {
    pieces.emplace_back(piece.data(), piece.size());
  }));
  grpc::ByteBuffer(pieces.data(), pieces.size()).Swap(&message);
  return absl::OkStatus();
}

// A client gives up at its deadline with the same signal that it cancels with. The server's copy of
// that deadline is later, by the request's time in transit and by gRPC's rounding up.
absl::StatusCode WhyGone(const grpc::ServerContext& context, Duration elapsed) {
  const Duration slack = std::chrono::milliseconds(20) + elapsed / 100;
  return context.deadline() <= std::chrono::system_clock::now() + slack
             ? absl::StatusCode::kDeadlineExceeded
             : absl::StatusCode::kCancelled;
}

// It lives until gRPC is done with it and no step refers to it.
class GrpcCall final : public Transport, public std::enable_shared_from_this<GrpcCall> {
 public:
  GrpcCall(const Endpoint& endpoint, Loop& loop) : endpoint_(endpoint), loop_(loop) {}

  void Await(Api& api) {
    Loop::Step* const done = Then([this](bool) { OnGone(); });
    context_.AsyncNotifyWhenDone(done);
    Loop::Step* const arrived = Then([this, &api, done](bool ok) {
      if (!ok) {
        delete done;  // gRPC never delivers it for a call that did not begin.
        return;
      }
      AcceptCalls(endpoint_, api, loop_);
      arrival_ = Clock::now();
      call_ = endpoint_.operation.make_call({api, loop_, *this});
      call_->Start(endpoint_.operation.access, Header("authorization"), Header("traceparent"));
    });
    endpoint_.service.RequestAsyncBidiStreaming(endpoint_.index, &context_, &stream_, loop_.queue(),
                                                loop_.queue(), arrived);
  }

  void Receive() override {
    flattened_ = {};
    if (endpoint_.guard != nullptr) endpoint_.guard->Watch(context_);
    stream_.Read(&received_, Then([this](bool ok) {
      if (endpoint_.guard != nullptr) endpoint_.guard->Unwatch(context_);
      // A broken upload must not pass for a whole one.
      if (!ok && grpc_call_failed_before_recv_message(context_.c_call()) != 0) OnGone();
      call_->OnReceived(ok);
    }));
  }

  absl::Status Decode(Message& message, std::int64_t limit) override {
    RETURN_IF_ERROR(Decompress(received_, limit));
    return Codec::Deserialize(&received_, &message).ok() ? absl::OkStatus() : Garbled(message);
  }

  absl::StatusOr<std::string_view> Bytes(std::int64_t limit) override {
    RETURN_IF_ERROR(Decompress(received_, limit));
    if (!received_.TrySingleSlice(&flattened_).ok()) received_.DumpToSingleSlice(&flattened_);
    received_.Clear();
    return std::string_view(reinterpret_cast<const char*>(flattened_.begin()), flattened_.size());
  }

  void Acknowledge(const std::string& task_id) override {
    context_.AddInitialMetadata(kTaskIdHeader, task_id);
    stream_.SendInitialMetadata(Then([](bool) {}));
  }

  void Send(const Message& message) override { stream_.Write(Serialize(message), ThenOnSent()); }

  void SendAndFinish(const Message& message) override {
    Count(absl::StatusCode::kOk);
    if (loop_.replies().is_coalescing()) loop_.replies().BeforeReply(PeerPort(context_));
    stream_.WriteAndFinish(Serialize(message), {}, grpc::Status::OK, ThenOnSent());
  }

  // Before any message this sends trailers only. Headers sent first would turn off a client's
  // retries.
  void Finish(const absl::Status& status) override {
    Count(status.code());
    if (!status.ok()) context_.AddTrailingMetadata("threadmill-reason", NameOf(ReasonOf(status)));
    if (const std::string id = TaskIdOf(status); !id.empty()) {
      context_.AddTrailingMetadata(kTaskIdHeader, id);
    }
    int earlier = 0;
    if (!absl::SimpleAtoi(std::string(Header("grpc-previous-rpc-attempts")), &earlier)) earlier = 0;
    if (const std::optional<Duration> wait = RetryAfter(status, earlier)) {
      context_.AddTrailingMetadata("grpc-retry-pushback-ms",
                                   std::to_string(*wait / std::chrono::milliseconds(1)));
    }
    stream_.Finish({static_cast<grpc::StatusCode>(status.code()), Shortened(MessageOf(status))},
                   Then([](bool) {}));
  }

 private:
  // A tag that keeps the call alive until `step` has run.
  template <typename F>
  Loop::Step* Then(F step) {
    return Loop::Tag([self = shared_from_this(), step = std::move(step)](bool ok) { step(ok); });
  }
  Loop::Step* ThenOnSent() {
    return Then([this](bool ok) { call_->OnSent(ok); });
  }

  void OnGone() {
    if (counted_) return;
    Count(WhyGone(context_, Clock::now() - arrival_));
    call_->Abort();
  }

  std::string_view Header(const char* name) const {
    const auto found = context_.client_metadata().find(name);
    if (found == context_.client_metadata().end()) return {};
    return {found->second.data(), found->second.size()};
  }

  void Count(absl::StatusCode code) {
    counted_ = true;
    endpoint_.metrics.Count(code, Clock::now() - arrival_);
  }

  const Endpoint& endpoint_;
  Loop& loop_;
  grpc::ServerContext context_;
  Stream stream_{&context_};
  grpc::ByteBuffer received_;
  grpc::Slice flattened_;
  Deadline arrival_ = {};
  bool counted_ = false;
  std::shared_ptr<Call> call_;
};

}  // namespace

void AcceptCalls(const Endpoint& endpoint, Api& api, Loop& loop) {
  std::make_shared<GrpcCall>(endpoint, loop)->Await(api);
}

}  // namespace threadmill::service
