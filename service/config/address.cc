#include "service/config/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "service/base/status.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

absl::StatusOr<Fd> NewSocket(int family, const std::string& what) {
  return Fd::From(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), what);
}

absl::StatusOr<Fd> BindUnix(const std::string& path, const std::string& what) {
  sockaddr_un name = {.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(name.sun_path, sizeof(name.sun_path) - 1);
  const auto* generic = reinterpret_cast<const sockaddr*>(&name);
  ASSIGN_OR_RETURN(const Fd probe, NewSocket(AF_UNIX, what));
  struct stat file = {};
  if (lstat(path.c_str(), &file) == 0 && S_ISSOCK(file.st_mode) &&
      connect(probe.get(), generic, sizeof(name)) != 0 && errno == ECONNREFUSED) {
    unlink(path.c_str());
  }
  ASSIGN_OR_RETURN(Fd bound, NewSocket(AF_UNIX, what));
  if (bind(bound.get(), generic, sizeof(name)) != 0) return SystemError(what);
  return bound;
}

absl::StatusOr<Fd> BindTcp(const std::string& host, int& port, const std::string& what) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return Invalid(what, ": ", gai_strerror(error));
  }
  const Owned<addrinfo, freeaddrinfo> owner(found);
  ASSIGN_OR_RETURN(Fd bound, NewSocket(found->ai_family, what));
  const int on = 1;
  const int off = 0;
  setsockopt(bound.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  setsockopt(bound.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));  // Connections inherit it.
  setsockopt(bound.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
  if (bind(bound.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      getsockname(bound.get(), found->ai_addr, &found->ai_addrlen) != 0) {
    return SystemError(what);
  }
  // Both families keep it in the same place.
  port = ntohs(reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_port);
  return bound;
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
  address.is_localhost = address.host == "localhost";
  if (address.is_localhost) address.host = "127.0.0.1";
  return address;
}

std::string Address::ToString() const {
  if (!unix_path.empty()) return "unix:" + unix_path;
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

std::string Address::Authority() const {
  if (!unix_path.empty()) return "localhost";
  return is_localhost ? absl::StrCat("localhost:", port) : ToString();
}

bool Address::IsLocal() const {
  if (!unix_path.empty()) return true;
  in_addr v4 = {};
  if (inet_pton(AF_INET, host.c_str(), &v4) == 1) return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
  in6_addr v6 = {};
  return inet_pton(AF_INET6, host.c_str(), &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6);
}

absl::StatusOr<Fd> Address::Listen() {
  const std::string what = "cannot listen on " + ToString();
  // Every interface includes IPv6, where the kernel has it.
  const bool both = host == "0.0.0.0" && NewSocket(AF_INET6, what).ok();
  ASSIGN_OR_RETURN(Fd bound, unix_path.empty() ? BindTcp(both ? "::" : host, port, what)
                                               : BindUnix(unix_path, what));
  if (listen(bound.get(), SOMAXCONN) != 0) return SystemError(what);
  return bound;
}

}  // namespace threadmill::service
