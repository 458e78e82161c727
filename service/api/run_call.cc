// Run.

#include <optional>
#include <utility>

#include "service/api/following_call.h"
#include "service/api/operations.h"
#include "service/api/upload.h"

namespace threadmill::service {

namespace {

// Puts a whole payload that is in the spool into its request. It blocks.
absl::Status AttachPayload(Request& request, std::shared_ptr<SpoolFile> file, bool as_file) {
  if (!as_file) {
    ASSIGN_OR_RETURN(request.payload, file->Read(0, file->size()));
    return absl::OkStatus();
  }
  PayloadFile payload = {std::move(file)};
  if (!request.request_id.empty()) {
    ASSIGN_OR_RETURN(payload.digest, QuickDigestOf(*payload.file));
  }
  request.payload_file = std::make_shared<PayloadFile>(std::move(payload));
  return absl::OkStatus();
}

// It receives the payload, submits the task at the half-close, and then follows it.
class RunCall final : public FollowingCall {
 public:
  RunCall(const CallContext& context, Delivery delivery, std::int64_t declared_size)
      : FollowingCall(context, delivery), declared_size_(declared_size) {}

 private:
  void Begin() override {
    upload_.UseSpool(scope().spool());
    Subscribe();
    Resume();
  }

  void OnReceived(bool ok) override {
    receiving_ = false;
    if (over()) return;
    is_received_ = !ok;
    const absl::Status status = ok ? TakeMessage() : absl::OkStatus();
    status.ok() ? Resume() : Finish(status);
  }

  absl::Status TakeMessage() {
    v1::RunRequest message;
    RETURN_IF_ERROR(Decode(message));
    if (message.has_request() == rule_.has_value()) {
      return Invalid("request must be in the first message, and in no other");
    }
    if (!rule_) {
      ASSIGN_OR_RETURN(*request_, FromWire(*message.mutable_request()));
      request_->wait = delivery() != Delivery::kAdmission;
      ASSIGN_OR_RETURN(rule_, scope().CheckAhead(*request_));
      request_->streamed = true;
      upload_.Add(std::exchange(request_->payload, {}));
    }
    upload_.Add(std::move(*message.mutable_payload()));
    const std::int64_t size = std::max(upload_.size(), declared_size_);
    RETURN_IF_ERROR(rule_->Check(size));
    return upload_.Expect(size);
  }

  void Resume() override {
    if (over()) return;
    if (is_following()) return FollowingCall::Resume();
    if (const absl::Status status = ReceiveOrSubmit(); !status.ok()) Finish(status);
  }

  absl::Status ReceiveOrSubmit() {
    RETURN_IF_ERROR(CheckMayGoOn());
    if (const std::optional<absl::Status> attached = attaching_.Take())
      return attached->ok() ? SubmitAndFollow() : SpoolRefusal(*attached);
    RETURN_IF_ERROR(upload_.Flush());
    if (!is_received_ && !receiving_ && upload_.has_room()) {
      receiving_ = true;
      transport().Receive();
    }
    if (!is_received_ || upload_.is_writing() || attaching_.is_busy()) return absl::OkStatus();
    if (!rule_) return Invalid("request must be in the first message, but there was none");
    Upload::Contents payload = upload_.Take();
    if (!payload.file) {
      request_->payload = std::move(payload.bytes);
      return SubmitAndFollow();
    }
    const bool as_file = rule_->takes_file && upload_.size() > Upload::kLargestInMemory;
    attaching_.Start(api().spool, Waker(), [request = request_, file = payload.file, as_file] {
      return AttachPayload(*request, file, as_file);
    });
    return absl::OkStatus();
  }

  absl::Status SubmitAndFollow() {
    Trace(*request_);
    ASSIGN_OR_RETURN(TaskRef task, scope().Submit(std::exchange(*request_, {})));
    Follow(std::move(task), TaskHandle::Until::kAdmitted, {});
    return absl::OkStatus();
  }

  void SendEvent(v1::TaskEvent event) override {
    v1::RunResponse response;
    *response.mutable_event() = std::move(event);
    Send(response);
  }

  const std::int64_t declared_size_;
  const std::shared_ptr<Request> request_ = std::make_shared<Request>();
  std::optional<TaskRouter::PayloadRule> rule_;
  Upload upload_{api(), [this] { return Waker(); }};
  DiskJob<absl::Status> attaching_;
  bool receiving_ = false;
  bool is_received_ = false;
};

}  // namespace

std::shared_ptr<FollowingCall> operations::Run(const CallContext& context, Delivery delivery,
                                               std::int64_t payload_size) {
  return std::make_shared<RunCall>(context, delivery, payload_size);
}

}  // namespace threadmill::service
