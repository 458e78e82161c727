// Calls to a server, with gRPC out of sight.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "service/cli/commands.h"
#include "threadmill/duration.h"
#include "threadmill/v1/executor.pb.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace threadmill::service {

// Every failed call is UNAVAILABLE, with one line for the user.
class Client {
 public:
  // How long to wait for a call that the server answers without waiting for anything.
  static constexpr Duration kCallTimeout = std::chrono::seconds(30);

  // Checks the address and reads the credentials. The first call connects.
  static absl::StatusOr<Client> Create(const ClientFlags& flags);

  absl::StatusOr<v1::SubmitResponse> Call(const v1::SubmitRequest& request) const;
  absl::StatusOr<v1::GetTaskResponse> Call(const v1::GetTaskRequest& request) const;
  absl::StatusOr<v1::CancelTaskResponse> Call(const v1::CancelTaskRequest& request) const;
  absl::StatusOr<v1::ListTasksResponse> Call(const v1::ListTasksRequest& request) const;
  absl::StatusOr<v1::UpdatePoolResponse> Call(const v1::UpdatePoolRequest& request) const;
  absl::StatusOr<v1::ShutdownResponse> Call(const v1::ShutdownRequest& request) const;
  absl::StatusOr<v1::StatsResponse> Call(const v1::StatsRequest& request,
                                         Duration timeout = kCallTimeout) const;

  absl::StatusOr<bool> IsServing(const std::string& service) const;

  const std::string& address() const { return address_; }

 private:
  friend class TaskStream;

  // Adds the token, and returns `context`.
  grpc::ClientContext* AddToken(grpc::ClientContext& context) const;

  template <typename Response, typename Service, typename Method, typename Request>
  absl::StatusOr<Response> Unary(Method Service::* method, const Request& request,
                                 Duration timeout) const;

  // Why a call failed. The reason is empty unless the server itself refused it.
  v1::Refusal Explain(const grpc::Status& status, const grpc::ClientContext& context) const;

  std::string address_;
  std::string token_;
  bool tls_ = false;
  std::shared_ptr<grpc::Channel> channel_;
};

// "<message> (<REASON>)", as UNAVAILABLE and with that reason for `ReasonOf`.
absl::Status AsError(const v1::Refusal& refusal);

}  // namespace threadmill::service
