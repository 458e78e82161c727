#include "service/cli/client.h"

#include <cstdlib>
#include <functional>

#include <grpcpp/create_channel.h>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "service/base/grpc_log.h"
#include "service/base/text.h"
#include "service/cli/render/console.h"
#include "service/config/address.h"
#include "service/grpc/keepalive.h"
#include "service/model/refusal.h"
#include "service/model/trace_context.h"

namespace threadmill::service {
namespace {

constexpr const char* kDisconnectedKey = "threadmill-disconnected";

// The contents of the files that flags, or else environment variables, name. Empty means not given.
struct ClientAccess {
  std::string token;
  bool tls = false;
  grpc::SslCredentialsOptions files;
  std::string server_name;
};

struct Choice {
  std::string origin;  // The flag or the variable.
  Flag value;
};

// For the key "token_file": --token-file, else THREADMILL_TOKEN_FILE unless that is empty.
Choice Choose(const ClientFlags& flags, const std::string& key) {
  const Flag flag = flags.connection.contains(key) ? flags.connection.at(key) : Flag();
  const std::string name = "THREADMILL_" + absl::AsciiStrToUpper(key);
  const char* variable = std::getenv(name.c_str());
  if (flag || variable == nullptr || *variable == '\0') return {FlagFor(key), flag};
  return {name, variable};
}

absl::StatusOr<std::string> ReadChosenFile(
    const Choice& path, const std::function<absl::Status(const std::string&)>& check) {
  if (!path.value) return "";
  if (const absl::Status named = CheckIsPath(*path.value); !named.ok()) {
    return Invalid(path.origin, " ", named.message());
  }
  ASSIGN_OR_RETURN(std::string content,
                   Named(path.origin + " cannot be read:", ReadFile(*path.value, 4 * kMiB)));
  const absl::Status fit = check(content);
  if (fit.ok()) return content;
  return Invalid(path.origin, " is ", Quoted(*path.value), ", which ", fit.message());
}

absl::StatusOr<ClientAccess> ReadClientAccess(const ClientFlags& flags) {
  ClientAccess access;
  const auto take_token = [&access](const std::string& content) {
    const auto tokens = ParseTokens(content);
    if (tokens.ok()) access.token = tokens->front();
    return tokens.status();
  };
  RETURN_IF_ERROR(ReadChosenFile(Choose(flags, "token_file"), take_token).status());

  const Choice certificates = Choose(flags, "tls_cert_file");
  const Choice key = Choose(flags, "tls_key_file");
  if (certificates.value.has_value() != key.value.has_value()) {
    return Invalid("a client certificate needs both ", certificates.origin, " and ", key.origin);
  }
  grpc::SslCredentialsOptions& files = access.files;
  const auto check_key = [&](const std::string& pem) {
    return CheckKey(pem, files.pem_cert_chain);
  };
  ASSIGN_OR_RETURN(files.pem_root_certs,
                   ReadChosenFile(Choose(flags, "tls_ca_file"), CheckCertificates));
  ASSIGN_OR_RETURN(files.pem_cert_chain, ReadChosenFile(certificates, CheckCertificates));
  ASSIGN_OR_RETURN(files.pem_private_key, ReadChosenFile(key, check_key));
  access.server_name = Choose(flags, "tls_server_name").value.value_or("");

  const Choice tls = Choose(flags, "tls");
  if (tls.value && !absl::SimpleAtob(*tls.value, &access.tls)) {
    return Invalid(tls.origin, " is ", Quoted(*tls.value), "; it must be true or false");
  }
  access.tls |= !files.pem_root_certs.empty() || !files.pem_private_key.empty() ||
                !access.server_name.empty();
  return access;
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
  return grpc::SslCredentials(access.files);
}

}  // namespace

absl::StatusOr<Client> Client::Create(const ClientFlags& flags) {
  const Choice server = Choose(flags, "address");
  ASSIGN_OR_RETURN(const Address address,
                   Named(server.origin, Address::Parse(server.value.value_or(kDefaultAddress))));
  ASSIGN_OR_RETURN(const ClientAccess access, ReadClientAccess(flags));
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
