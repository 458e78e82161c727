#include "service/cli/client.h"

#include <cstdlib>

#include <grpcpp/create_channel.h>

#include "grpc/health/v1/health.grpc.pb.h"
#include "service/base/grpc_log.h"
#include "service/base/status.h"
#include "service/cli/client_access.h"
#include "service/cli/console.h"
#include "service/config/address.h"
#include "service/config/config.h"
#include "service/model/refusal.h"
#include "threadmill/v1/executor.grpc.pb.h"

namespace threadmill::service {
namespace {

using Stub = v1::ExecutorService::Stub;

absl::StatusOr<Address> ChooseAddress(const Flag& flag) {
  constexpr const char* kVariable = "THREADMILL_ADDRESS";
  const char* variable = std::getenv(kVariable);
  const bool has_variable = variable != nullptr && *variable != '\0';
  absl::StatusOr<Address> address =
      Address::Parse(flag.value_or(has_variable ? variable : kDefaultAddress));
  if (address.ok()) return address;
  return Invalid(flag ? "--address" : kVariable, " ", address.status().message());
}

// gRPC chains its causes with colons, and only the last means anything to a user.
std::string RootCause(const std::string& message) {
  const std::size_t colon = message.rfind(": ");
  return colon == std::string::npos ? message : message.substr(colon + 2);
}

void SayForGrpc(bool, const std::string& message) { Say(OneLine(message)); }

std::shared_ptr<grpc::ChannelCredentials> CredentialsFor(const ClientAccess& access) {
  if (!access.tls) return grpc::InsecureChannelCredentials();
  // Why a handshake failed is in gRPC's log, and not in the call's status.
  DivertGrpcLog<SayForGrpc>();
  return grpc::SslCredentials({.pem_root_certs = access.ca,
                               .pem_private_key = access.key,
                               .pem_cert_chain = access.certificates});
}

}  // namespace

absl::StatusOr<Client> Client::Create(const ClientFlags& flags) {
  ASSIGN_OR_RETURN(const Address address, ChooseAddress(flags.address));
  ASSIGN_OR_RETURN(const ClientAccess access, ClientAccess::Read(flags.access));
  grpc::ChannelArguments arguments;
  if (!access.server_name.empty()) arguments.SetSslTargetNameOverride(access.server_name);
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Despite its name, this is how long an attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 3000);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  Client client;
  client.address_ = address.ToString();
  client.token_ = access.token;
  client.tls_ = access.tls;
  // Without a scheme, a host named like one would be taken for it.
  const std::string target = (address.unix_path.empty() ? "dns:///" : "") + client.address_;
  client.channel_ = grpc::CreateCustomChannel(target, CredentialsFor(access), arguments);
  return client;
}

grpc::ClientContext* Client::AddToken(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
  return &context;
}

template <typename Response, typename Service, typename Method, typename Request>
absl::StatusOr<Response> Client::Unary(Method Service::* method, const Request& request,
                                       Duration timeout) const {
  grpc::ClientContext context;
  if (timeout != kForever) context.set_deadline(std::chrono::system_clock::now() + timeout);
  Response response;
  const grpc::Status status = (Service(channel_).*method)(AddToken(context), request, &response);
  if (!status.ok()) return AsError(Explain(status, context));
  return response;
}

absl::StatusOr<v1::SubmitResponse> Client::Call(const v1::SubmitRequest& request) const {
  // Even without `wait`, the pool's policy may hold the call.
  return Unary<v1::SubmitResponse>(&Stub::Submit, request, kForever);
}

absl::StatusOr<v1::GetTaskResponse> Client::Call(const v1::GetTaskRequest& request) const {
  return Unary<v1::GetTaskResponse>(&Stub::GetTask, request, kForever);
}

absl::StatusOr<v1::CancelTaskResponse> Client::Call(const v1::CancelTaskRequest& request) const {
  return Unary<v1::CancelTaskResponse>(&Stub::CancelTask, request, kForever);
}

absl::StatusOr<v1::ListTasksResponse> Client::Call(const v1::ListTasksRequest& request) const {
  return Unary<v1::ListTasksResponse>(&Stub::ListTasks, request, kCallTimeout);
}

absl::StatusOr<v1::UpdatePoolResponse> Client::Call(const v1::UpdatePoolRequest& request) const {
  return Unary<v1::UpdatePoolResponse>(&Stub::UpdatePool, request, kCallTimeout);
}

absl::StatusOr<v1::ShutdownResponse> Client::Call(const v1::ShutdownRequest& request) const {
  return Unary<v1::ShutdownResponse>(&Stub::Shutdown, request, kForever);
}

absl::StatusOr<v1::StatsResponse> Client::Call(const v1::StatsRequest& request,
                                               Duration timeout) const {
  return Unary<v1::StatsResponse>(&Stub::Stats, request, timeout);
}

absl::StatusOr<bool> Client::IsServing(const std::string& service) const {
  namespace health = grpc::health::v1;
  health::HealthCheckRequest request;
  request.set_service(service);
  ASSIGN_OR_RETURN(const auto response, Unary<health::HealthCheckResponse>(
                                            &health::Health::Stub::Check, request, kCallTimeout));
  return response.status() == health::HealthCheckResponse::SERVING;
}

v1::Refusal Client::Explain(const grpc::Status& status, const grpc::ClientContext& context) const {
  v1::Refusal refusal;
  refusal.set_code(status.error_code());
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto reason = trailers.find("threadmill-reason"); reason != trailers.end()) {
    refusal.set_reason(std::string(reason->second.begin(), reason->second.end()));
    refusal.set_message(status.error_message());
  } else if (status.error_code() == grpc::UNIMPLEMENTED) {
    refusal.set_message("the server at " + address_ + " is not Threadmill; check --address");
  } else {
    refusal.set_message(
        absl::StrCat("cannot reach the server at ", address_, ": ",
                     RootCause(status.error_message()), "; check that it is running, and --address",
                     tls_ ? " and the --tls flags" : "; if it has TLS, add --tls-ca-file"));
  }
  return refusal;
}

absl::Status AsError(const v1::Refusal& refusal) {
  const std::string reason = refusal.reason().empty() ? "" : " (" + refusal.reason() + ")";
  return WithReason(absl::UnavailableError(OneLine(refusal.message() + reason)),
                    ReasonNamed(refusal.reason()).value_or(Reason::kInvalidRequest));
}

}  // namespace threadmill::service
