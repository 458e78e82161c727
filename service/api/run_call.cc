// Run.

#include <optional>
#include <utility>

#include "service/api/following_call.h"
#include "service/api/operations.h"

namespace threadmill::service {

namespace {

// A payload goes to the spool once it is larger than this.
constexpr std::int64_t kLargestUnspooled = 64 * kKiB;

// No more is received while this much waits to be written.
constexpr std::int64_t kLargestUnwritten = kMiB;

absl::Status AsPendingLimit(const absl::Status& error) {
  return error.ok() ? error : Refusal(Reason::kPendingLimit, MessageOf(error));
}

// Puts a whole payload that is in `file` into its request.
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
      ASSIGN_OR_RETURN(rule_, api().tasks.CheckAhead(*request_));
      request_->streamed = true;
      request_->wait = delivery() != Delivery::kAdmission;
      unwritten_ = std::exchange(request_->payload, {});
      size_ = std::ssize(unwritten_);
    }
    size_ += std::ssize(message.payload());
    if (unwritten_.empty()) unwritten_.swap(*message.mutable_payload());
    unwritten_ += message.payload();
    return rule_->Check(std::max(size_, declared_size_));
  }

  void Resume() override {
    if (over()) return;
    if (is_following()) return FollowingCall::Resume();
    if (const absl::Status status = Upload(); !status.ok()) Finish(status);
  }

  absl::Status Upload() {
    RETURN_IF_ERROR(CheckMayGoOn());
    RETURN_IF_ERROR(AsPendingLimit(spooling_.Take().value_or(absl::OkStatus())));
    if (!spooling_.is_busy() && size_ > kLargestUnspooled && !unwritten_.empty()) {
      if (!file_) {
        absl::StatusOr<std::shared_ptr<SpoolFile>> file = api().spool.CreateFile();
        RETURN_IF_ERROR(AsPendingLimit(file.status()));
        file_ = *std::move(file);
      }
      spooling_.Start(*this, [file = file_, bytes = std::exchange(unwritten_, {})] {
        return file->Append(bytes);
      });
    }
    if (!is_received_ && !receiving_ && std::ssize(unwritten_) < kLargestUnwritten) {
      receiving_ = true;
      transport().Receive();
    }
    if (!is_received_ || spooling_.is_busy()) return absl::OkStatus();
    if (!rule_) return Invalid("request must be in the first message, but there was none");
    if (file_) {
      spooling_.Start(*this,
                      [request = request_, file = std::move(file_), as_file = rule_->takes_file] {
                        return AttachPayload(*request, file, as_file);
                      });
      return absl::OkStatus();
    }
    if (size_ <= kLargestUnspooled) request_->payload = std::move(unwritten_);
    Trace(*request_);
    ASSIGN_OR_RETURN(TaskRef task, api().tasks.Submit(std::move(*request_)));
    Follow(std::move(task), TaskHandle::Until::kAdmitted, {});
    return absl::OkStatus();
  }

  void SendEvent(v1::TaskEvent event) override {
    v1::RunResponse response;
    *response.mutable_event() = std::move(event);
    transport().Send(response);
  }

  const std::int64_t declared_size_;
  const std::shared_ptr<Request> request_ = std::make_shared<Request>();
  std::optional<TaskRouter::PayloadRule> rule_;
  std::int64_t size_ = 0;
  std::string unwritten_;
  std::shared_ptr<SpoolFile> file_;
  DiskJob<absl::Status> spooling_;
  bool receiving_ = false;
  bool is_received_ = false;
};

}  // namespace

std::shared_ptr<FollowingCall> operations::Run(const CallContext& context, Delivery delivery,
                                               std::int64_t payload_size) {
  return std::make_shared<RunCall>(context, delivery, payload_size);
}

}  // namespace threadmill::service
