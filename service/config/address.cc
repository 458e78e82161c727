#include "service/config/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <memory>

#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/base/fd.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

absl::Status CheckUnixFree(const std::string& path, const std::string& what) {
  ASSIGN_OR_RETURN(const Fd probe,
                   Fd::From(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), what));
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const auto* generic = reinterpret_cast<const sockaddr*>(&name);
  if (connect(probe.get(), generic, sizeof(name)) == 0) return SystemError(what, EADDRINUSE);
  if (errno == ECONNREFUSED) return absl::OkStatus();  // Left by a server that is gone.
  if (bind(probe.get(), generic, sizeof(name)) != 0) return SystemError(what);
  unlink(path.c_str());
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Address> Address::Parse(const std::string& text) {
  static const RE2 kUnix("unix:(?://)?(.+)");
  static const RE2 kTcp(R"((?:\[([[:xdigit:]:.]+)\]|([\w.-]*)):(\d{1,5}))");
  Address address;
  std::string ipv6;
  if (RE2::FullMatch(text, kUnix, &address.unix_path)) {
    if (address.unix_path.size() < sizeof(sockaddr_un::sun_path)) return address;
    return Invalid("is too long; a socket's path holds ", sizeof(sockaddr_un::sun_path) - 1,
                   " bytes");
  }
  if (!RE2::FullMatch(text, kTcp, &ipv6, &address.host, &address.port) || address.port > 65535) {
    return Invalid("is ", Quoted(text), "; write HOST:PORT, such as 127.0.0.1:50051");
  }
  address.host = absl::AsciiStrToLower(address.host + ipv6);
  if (address.host.empty()) address.host = "0.0.0.0";
  // The name may stand for two addresses, and a server that gets either one starts silently.
  if (address.host == "localhost") address.host = "127.0.0.1";
  return address;
}

std::string Address::ToString() const {
  if (!unix_path.empty()) return "unix:" + unix_path;
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

bool Address::IsLocal() const {
  if (!unix_path.empty()) return true;
  in_addr v4 = {};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  in6_addr v6 = {};
  return inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

absl::Status Address::CheckFree() const {
  const std::string what = "cannot listen on " + ToString();
  if (!unix_path.empty()) return CheckUnixFree(unix_path, what);
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return Invalid(what, ": ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  ASSIGN_OR_RETURN(const Fd probe,
                   Fd::From(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), what));
  const int on = 1;
  setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (bind(probe.get(), found->ai_addr, found->ai_addrlen) != 0) return SystemError(what);
  return absl::OkStatus();
}

}  // namespace threadmill::service
