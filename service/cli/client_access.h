// How a client proves who it is, and checks who the server is.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "service/cli/commands.h"

namespace threadmill::service {

// The contents of the files that flags, or else environment variables, name. Empty means not given.
struct ClientAccess {
  static absl::StatusOr<ClientAccess> Read(const AccessFlags& flags);

  std::string token = {};
  bool tls = false;
  std::string ca = {};
  std::string certificates = {};
  std::string key = {};
  std::string server_name = {};
};

}  // namespace threadmill::service
