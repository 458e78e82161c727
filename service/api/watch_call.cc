// WatchTask.

#include <utility>

#include "service/api/following_call.h"
#include "service/api/operations.h"

namespace threadmill::service {

namespace {

class WatchCall final : public FollowingCall {
 public:
  using FollowingCall::FollowingCall;

 private:
  void Begin() override { transport().Receive(); }

  void OnReceived(bool ok) override {
    if (over()) return;
    const absl::Status status = ok ? FindAndFollow() : absl::CancelledError("no request came");
    if (!status.ok()) Finish(status);
  }

  absl::Status FindAndFollow() {
    v1::WatchTaskRequest request;
    RETURN_IF_ERROR(Decode(request));
    if (request.output_offset() < 0) return Invalid("output_offset is negative");
    if (request.log_offset() < 0) return Invalid("log_offset is negative");
    ASSIGN_OR_RETURN(TaskRef task, scope().Find(request.id(), TaskHandle::Until::kEnded));
    Subscribe();
    Follow(std::move(task), TaskHandle::Until::kKnown,
           {request.attempt(), request.output_offset(), request.log_offset()});
    return absl::OkStatus();
  }

  void SendEvent(v1::TaskEvent event) override {
    v1::WatchTaskResponse response;
    *response.mutable_event() = std::move(event);
    Send(response);
  }
};

}  // namespace

std::shared_ptr<FollowingCall> operations::WatchTask(const CallContext& context,
                                                     Delivery delivery) {
  return std::make_shared<WatchCall>(context, delivery);
}

}  // namespace threadmill::service
