// Addresses to listen on.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "service/base/fd.h"

namespace threadmill::service {

// "HOST:PORT", "[IPV6]:PORT", ":PORT" (every interface) or "unix:PATH".
struct Address {
  // The error reads on from a name.
  static absl::StatusOr<Address> Parse(const std::string& text);

  std::string ToString() const;
  // The same with the host as it was written, which is the name that TLS checks.
  std::string Authority() const;
  // Whether only this machine can reach it.
  bool IsLocal() const;
  // A non-blocking, listening socket. It fills in a port that was 0. It replaces a Unix socket only
  // if the server that made it is gone.
  absl::StatusOr<Fd> Listen();

  std::string unix_path = {};
  std::string host = {};  // Without brackets.
  int port = 0;
  bool is_localhost = false;  // It was written so, and `host` is 127.0.0.1.
};

}  // namespace threadmill::service
