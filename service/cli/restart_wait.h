// Waiting for a stored task through a restart of its server.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "service/cli/client.h"

namespace threadmill::service {

// Whether the pool's tasks can outlast the server, which is then expected to come back.
bool StoresTasks(const v1::PoolStats& pool);

// Says that it waits, and blocks until the server runs `pool` again, or any pool if that is empty.
// Gives nothing after `RestartWait::kPatience`, or once `Interrupts` has caught a signal.
std::optional<v1::StatsResponse> AwaitRestart(const Client& client, const std::string& pool = "");

class RestartWait {
 public:
  // How long a server may stay away.
  static constexpr Duration kPatience = std::chrono::seconds(60);

  // These two ask the server what it stores, so a server that is away at first is an error.
  static absl::StatusOr<RestartWait> ForTask(const Client& client);
  static absl::StatusOr<RestartWait> ForRequest(const Client& client,
                                                const v1::SubmitRequest& request);

  // With a `journal_id`, only a server that has that journal will do.
  RestartWait(const Client& client, bool is_stored, std::string journal_id = "")
      : client_(client), is_stored_(is_stored), journal_id_(std::move(journal_id)) {}

  // Returns whether to make again a call that failed so. It blocks until the server is back.
  bool Outlast(const absl::Status& error) const;

 private:
  const Client& client_;
  bool is_stored_;
  std::string journal_id_;
};

}  // namespace threadmill::service
