#include "service/cli/work/dialer.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <random>

#include <grpcpp/create_channel.h>

#include "service/base/log.h"

namespace threadmill::service::work {
namespace {

constexpr std::size_t kMostRememberedCauses = 256;

absl::Status AddEndpoints(const Address& address, std::vector<Endpoint>& endpoints) {
  if (!address.unix_path.empty()) {
    endpoints.push_back({address, address.ToString()});
    return absl::OkStatus();
  }
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(address.host.c_str(), nullptr, &hints, &found))
    return Invalid(gai_strerror(error));
  const Owned<addrinfo, freeaddrinfo> owner(found);
  for (; found != nullptr; found = found->ai_next) {
    std::array<char, NI_MAXHOST> host = {};
    getnameinfo(found->ai_addr, found->ai_addrlen, host.data(), host.size(), nullptr, 0,
                NI_NUMERICHOST);
    const Address numeric = {.host = host.data(), .port = address.port};
    endpoints.push_back(
        {address, (found->ai_family == AF_INET6 ? "ipv6:" : "ipv4:") + numeric.ToString()});
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<Endpoint> Dialer::Resolve() {
  std::vector<Endpoint> endpoints;
  for (const Address& address : options_.addresses) {
    const absl::Status found = AddEndpoints(address, endpoints);
    if (!found.ok()) OnFailure(address.ToString(), MessageOf(found));
  }
  std::ranges::shuffle(endpoints, std::minstd_rand(std::random_device()()));
  return endpoints;
}

Connection Dialer::Dial(const Endpoint& endpoint) {
  if (const auto access = ReadClientAccess(options_.access_flags, kTokenVariable); access.ok()) {
    access_ = *access;
  } else if (logged_causes_.insert(MessageOf(access.status())).second) {
    Log(Level::kWarning, "keeping the old token and TLS files",
        {{"error", MessageOf(access.status())}});
  }
  grpc::ChannelArguments arguments;
  const std::string name =
      access_.server_name.empty() ? endpoint.named.Authority() : access_.server_name;
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, name);
  if (access_.tls) arguments.SetSslTargetNameOverride(name);
  arguments.SetMaxReceiveMessageSize(-1);  // The server's limits bound a batch.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  const auto credentials =
      access_.tls ? grpc::SslCredentials(access_.files) : grpc::InsecureChannelCredentials();
  return {grpc::CreateCustomChannel(endpoint.target, credentials, arguments), access_.token};
}

void Dialer::OnFailure(const std::string& address, const std::string& cause) {
  if (logged_causes_.size() >= kMostRememberedCauses) logged_causes_.clear();
  if (logged_causes_.insert(address + " " + cause).second)
    Log(Level::kWarning, "not connected", {{"address", address}, {"error", Shortened(cause)}});
}

void Dialer::OnConnected(const Endpoint& endpoint) {
  logged_causes_.clear();
  Log(Level::kInfo, "connected",
      {{"address", endpoint.named.ToString()}, {"target", endpoint.target}});
}

}  // namespace threadmill::service::work
