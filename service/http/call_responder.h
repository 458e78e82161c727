// What the responders share that pass a request to one of the API's operations.
#pragma once

#include <memory>
#include <utility>

#include "service/api/operations.h"
#include "service/http/problem.h"

namespace threadmill::service {

class CallResponder : public Responder,
                      public Transport,
                      public std::enable_shared_from_this<CallResponder> {
 public:
  // `first` is the call's first message, if the request's head has it all.
  CallResponder(Exchange& exchange, const Operation& operation,
                std::unique_ptr<google::protobuf::Message> first = nullptr)
      : exchange_(exchange), operation_(operation), first_(std::move(first)) {}

  void Start() override { StartAs(exchange_.request().Header("authorization")); }
  // With that in place of the Authorization header. It must outlive the call.
  void StartAs(const std::string& authorization) {
    call_ = MakeCall({exchange_.api(), exchange_.loop(), *this});
    call_->Start(operation_.access, authorization, exchange_.request().Header("traceparent"));
  }
  void OnSent() override {
    if (std::exchange(is_sending_, false)) call_->OnSent(true);
  }
  void OnGone() override {
    call_->Abort();
    if (std::exchange(is_receiving_, false)) call_->OnReceived(false);
  }

  void Receive() final {
    is_receiving_ = true;
    first_ ? Soon([this] { Deliver(true, std::move(first_)); }) : ReceiveNext();
  }
  bool receives_into_memory() const final { return false; }
  absl::Status Decode(google::protobuf::Message& message, std::int64_t /*limit*/) final {
    message.GetReflection()->Swap(&message, received_.get());
    return absl::OkStatus();
  }
  absl::StatusOr<std::string_view> Bytes(std::int64_t /*limit*/) final {
    return absl::UnimplementedError("not over HTTP");
  }
  void Acknowledge(const std::string& /*task_id*/) final {}
  void Keep(ClientPermits::Permit permit) final { exchange_.Keep(std::move(permit)); }
  void Send(const google::protobuf::Message& message) final {
    is_sending_ = true;
    SendNext(message);
  }
  void SendAndFinish(const google::protobuf::Message& message) final { SendNext(message); }
  void Finish(const absl::Status& status) override {
    if (status.ok()) return;
    exchange_.has_begun() ? exchange_.Cut() : RespondWith(exchange_, status);
  }

 protected:
  virtual std::shared_ptr<Call> MakeCall(const CallContext& context) {
    return operation_.make_call(context);
  }
  // `Deliver` must follow, unless the exchange ends first.
  virtual void ReceiveNext() { exchange_.ReadBody(); }
  virtual void SendNext(const google::protobuf::Message& message) = 0;

  // Gives the call a message, or with `ok` false the end of them. `message` is for `Decode`. Not
  // inside the call's own methods.
  void Deliver(bool ok, std::unique_ptr<google::protobuf::Message> message = nullptr) {
    received_ = std::move(message);
    if (std::exchange(is_receiving_, false)) call_->OnReceived(ok);
  }
  // Outside the call's own methods, unless this has been destroyed by then.
  template <typename F>
  void Soon(F work) {
    exchange_.loop().Defer([weak = weak_from_this(), work = std::move(work)] {
      if (const auto self = weak.lock()) work();
    });
  }

  Exchange& exchange() const { return exchange_; }
  Call& call() const { return *call_; }
  // Whether the call is waiting for `Deliver`.
  bool is_receiving() const { return is_receiving_; }

 private:
  Exchange& exchange_;
  const Operation& operation_;
  std::unique_ptr<google::protobuf::Message> first_;
  std::shared_ptr<Call> call_;
  std::unique_ptr<google::protobuf::Message> received_;
  bool is_receiving_ = false;
  bool is_sending_ = false;
};

// The `task` field of a response; null if it has none.
inline const v1::Task* TaskIn(const google::protobuf::Message& response) {
  const google::protobuf::FieldDescriptor* const field =
      response.GetDescriptor()->FindFieldByName("task");
  return field == nullptr
             ? nullptr
             : &static_cast<const v1::Task&>(response.GetReflection()->GetMessage(response, field));
}

}  // namespace threadmill::service
