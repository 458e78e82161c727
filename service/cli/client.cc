#include "service/cli/client.h"

#include <cstdlib>

#include <grpcpp/create_channel.h>

#include "absl/strings/cord.h"
#include "service/base/grpc_log.h"
#include "service/base/text.h"
#include "service/cli/client_access.h"
#include "service/cli/render/console.h"
#include "service/config/address.h"
#include "service/grpc/keepalive.h"
#include "service/model/refusal.h"
#include "service/model/trace_context.h"

namespace threadmill::service {
namespace {

constexpr const char* kDisconnectedKey = "threadmill-disconnected";

void SayForGrpc(bool, const std::string& message) { Say(OneLine(message)); }

std::shared_ptr<grpc::ChannelCredentials> CredentialsFor(const ClientAccess& access) {
  if (!access.tls) return grpc::InsecureChannelCredentials();
  // Why a handshake failed is in gRPC's log, and not in the call's status.
  DivertGrpcLog<SayForGrpc>();
  return grpc::SslCredentials(access.files);
}

}  // namespace

absl::StatusOr<Client> Client::Create(const ClientFlags& flags) {
  const FlagChoice server = ChooseFlag(flags, "address");
  ASSIGN_OR_RETURN(const Address address,
                   Named(server.origin, Address::Parse(server.value.value_or(kDefaultAddress))));
  ASSIGN_OR_RETURN(const ClientAccess access, ReadClientAccess(flags, "THREADMILL_TOKEN_FILE"));
  grpc::ChannelArguments arguments;
  if (access.tls)
    arguments.SetSslTargetNameOverride(access.server_name.empty() ? address.Authority()
                                                                  : access.server_name);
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
  client.wants_json_ = flags.json;
  // Without a scheme, a host named like one would be taken for it.
  const std::string target = (address.unix_path.empty() ? "dns:///" : "") + client.address_;
  client.channel_ = grpc::CreateCustomChannel(target, CredentialsFor(access), arguments);
  return client;
}

absl::StatusOr<v1::StatsResponse> Client::Stats(const std::string& pool, Duration timeout) const {
  v1::StatsRequest request;
  ASSIGN_OR_RETURN(*request.mutable_pool(), ReadText("--pool", pool));
  return Call(&Stub::Stats, request, timeout);
}

grpc::ClientContext* Client::AddHeaders(grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
  const char* const traceparent = std::getenv("TRACEPARENT");
  if (const auto parent = TraceContext::Parse(traceparent != nullptr ? traceparent : ""))
    context.AddMetadata("traceparent", parent->ToString());
  return &context;
}

std::string Client::TaskIdIn(const std::multimap<grpc::string_ref, grpc::string_ref>& metadata) {
  const auto id = metadata.find("threadmill-task-id");
  return id == metadata.end() ? "" : std::string(id->second.begin(), id->second.end());
}

v1::Refusal Client::Explain(const grpc::Status& status, const grpc::ClientContext& context) const {
  v1::Refusal refusal;
  refusal.set_code(status.error_code());
  const auto& trailers = context.GetServerTrailingMetadata();
  if (const auto reason = trailers.find("threadmill-reason"); reason != trailers.end()) {
    refusal.set_reason(std::string(reason->second.begin(), reason->second.end()));
    refusal.set_message(status.error_message());
    refusal.set_task_id(TaskIdIn(trailers));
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
  absl::Status error = WithReason(absl::UnavailableError(OneLine(refusal.message() + reason)),
                                  ReasonNamed(refusal.reason()).value_or(Reason::kInvalidRequest));
  if (refusal.reason().empty() && refusal.code() != grpc::UNIMPLEMENTED)
    error.SetPayload(kDisconnectedKey, absl::Cord());
  return WithTaskId(std::move(error), refusal.task_id());
}

bool IsDisconnected(const absl::Status& error) {
  return error.GetPayload(kDisconnectedKey).has_value();
}

}  // namespace threadmill::service
