#include "service/cli/client.h"

#include <cstdlib>

#include <grpcpp/create_channel.h>

#include "service/base/grpc_log.h"
#include "service/cli/render/console.h"
#include "service/config/address.h"
#include "service/grpc/keepalive.h"
#include "service/model/refusal.h"
#include "service/model/trace_context.h"

namespace threadmill::service {
namespace {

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
  for (const auto& [name, value] : kKeepaliveArguments) arguments.SetInt(name, value);
  Client client;
  client.address_ = address.ToString();
  client.token_ = access.token;
  client.tls_ = access.tls;
  // Without a scheme, a host named like one would be taken for it.
  const std::string target = (address.unix_path.empty() ? "dns:///" : "") + client.address_;
  client.channel_ = grpc::CreateCustomChannel(target, CredentialsFor(access), arguments);
  return client;
}

grpc::ClientContext* Client::AddHeaders(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
  const char* const traceparent = std::getenv("TRACEPARENT");
  if (const auto parent = TraceContext::Parse(traceparent != nullptr ? traceparent : ""))
    context.AddMetadata("traceparent", parent->ToString());
  return &context;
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
