// Calls to a server.
#pragma once

#include <map>
#include <memory>
#include <string>

#include <grpcpp/channel.h>

#include "service/cli/commands/commands.h"
#include "threadmill/duration.h"
#include "threadmill/v1/executor.grpc.pb.h"

namespace threadmill::service {

using Stub = v1::ExecutorService::Stub;

// "<message> (<REASON>)", as UNAVAILABLE and with that reason for `ReasonOf` and its task
// for `TaskIdOf`.
absl::Status AsError(const v1::Refusal& refusal);

// Whether such an error means that the server could not be reached, or went away.
bool IsDisconnected(const absl::Status& error);

// Every failed call is UNAVAILABLE, with one line for the user.
class Client {
 public:
  // How long to wait for a call that the server answers without waiting for anything.
  static constexpr Duration kCallTimeout = std::chrono::seconds(30);

  // Checks the address and reads the credentials. The first call connects.
  static absl::StatusOr<Client> Create(const ClientFlags& flags);

  // `method` is a unary method of a generated stub. `kForever` is for those that wait for a task.
  template <typename Service, typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Service::*method)(grpc::ClientContext*,
                                                                const Request&, Response*),
                                const Request& request, Duration timeout = kCallTimeout) const {
    grpc::ClientContext context;
    if (timeout != kForever) context.set_deadline(std::chrono::system_clock::now() + timeout);
    Response response;
    const grpc::Status status =
        (Service(channel_).*method)(AddHeaders(context), request, &response);
    if (status.ok()) return response;
    v1::Refusal refusal = Explain(status, context);
    if (refusal.task_id().empty())
      refusal.set_task_id(TaskIdIn(context.GetServerInitialMetadata()));
    return AsError(refusal);
  }

  // Of every pool, unless `pool`, from --pool, names one.
  absl::StatusOr<v1::StatsResponse> Stats(const std::string& pool = "",
                                          Duration timeout = kCallTimeout) const;

  const std::string& address() const { return address_; }
  // Whether the user asked for its answers in JSON.
  bool wants_json() const { return wants_json_; }

  // For streams.
  Stub stub() const { return Stub(channel_); }

  // Adds the token, and returns `context`.
  grpc::ClientContext* AddHeaders(grpc::ClientContext& context) const;

  // Why a call failed. The reason is empty unless the server itself refused it.
  v1::Refusal Explain(const grpc::Status& status, const grpc::ClientContext& context) const;

 private:
  static std::string TaskIdIn(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata);

  std::string address_;
  std::string token_;
  bool tls_ = false;
  bool wants_json_ = false;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace threadmill::service
