// What each named client has used of one handler, so that it can be billed.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>

#include "service/base/mutex.h"
#include "service/model/outcome.h"

namespace threadmill::service {

// Thread-safe.
class ClientUsage {
 public:
  struct Figures {
    std::array<std::int64_t, static_cast<std::size_t>(TaskState::kRefused) + 1> ended =
        {};  // By state.
    double run_seconds = 0;
  };

  // Lists the client with zeros, so that a scrape sees its first task as an increase.
  void Add(const std::string& client) {
    const Lock lock(mutex_);
    by_client_.try_emplace(client);
  }
  void CountEnd(const std::string& client, TaskState state) {
    const Lock lock(mutex_);
    ++by_client_[client].ended.at(static_cast<std::size_t>(state));
  }
  void CountRun(const std::string& client, Duration span) {
    const Lock lock(mutex_);
    by_client_[client].run_seconds += std::chrono::duration<double>(span).count();
  }

  std::map<std::string, Figures> figures() const {
    const Lock lock(mutex_);
    return by_client_;
  }

 private:
  mutable Mutex mutex_;
  std::map<std::string, Figures> by_client_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
