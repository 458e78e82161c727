// Addresses to listen on.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace threadmill::service {

// "HOST:PORT", "[IPV6]:PORT", ":PORT" (every interface) or "unix:PATH".
struct Address {
  // The error reads on from a name.
  static absl::StatusOr<Address> Parse(const std::string& text);

  std::string ToString() const;
  // Whether only this machine can reach it.
  bool IsLocal() const;
  // Says why listening would fail. gRPC and the metrics server do not, and gRPC would take a Unix
  // socket away from a live server.
  absl::Status CheckFree() const;

  std::string unix_path = {};
  std::string host = {};  // Without brackets.
  int port = 0;
};

}  // namespace threadmill::service
