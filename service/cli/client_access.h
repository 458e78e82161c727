// The token and the TLS settings with which a command calls a server.
#pragma once

#include <string>

#include <grpcpp/security/credentials.h>

#include "service/cli/commands/commands.h"

namespace threadmill::service {

struct FlagChoice {
  std::string origin;  // The flag or the variable.
  Flag value;
};

// For the key "tls_ca_file": --tls-ca-file, else THREADMILL_TLS_CA_FILE unless that is empty. A
// `variable` takes the place of the one that is named for the key.
FlagChoice ChooseFlag(const ClientFlags& flags, const std::string& key, std::string variable = "");

// The contents of the files that flags, or else environment variables, name. Empty means not given.
struct ClientAccess {
  std::string token;
  bool tls = false;
  grpc::SslCredentialsOptions files;
  std::string server_name;
};

// `token_variable` names the token's file if --token-file does not.
absl::StatusOr<ClientAccess> ReadClientAccess(const ClientFlags& flags, const char* token_variable);

// gRPC chains its causes with colons, and only the last means anything to a user.
std::string RootCause(const std::string& message);

}  // namespace threadmill::service
