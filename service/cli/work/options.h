// What `threadmill work` was asked to do, validated.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "service/cli/client_access.h"
#include "service/cli/commands/commands.h"
#include "service/config/address.h"
#include "service/config/config.h"

namespace threadmill::service::work {

inline constexpr const char* kTokenVariable = "THREADMILL_WORKER_TOKEN_FILE";
inline constexpr int kMostSlots = 65'536;

struct Options {
  // An error names the flag.
  static absl::StatusOr<Options> Read(const WorkFlags& flags, const ClientFlags& access);

  std::vector<Address> addresses = {};
  ClientFlags access_flags = {};
  ClientAccess access = {};  // As the files were at the start.
  std::string app = {};
  std::string handler_name = {};  // Empty if the program is an app.
  HandlerConfig handler = {};     // A command or a worker.
  int processes = 1;
  std::optional<int> concurrency = {};
};

}  // namespace threadmill::service::work
