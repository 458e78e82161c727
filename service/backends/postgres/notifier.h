// Carries hints between replicas, with NOTIFY.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "service/backends/postgres/background_loop.h"
#include "service/backends/postgres/connection.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// A transaction that notifies holds a lock on the whole server until it is on disk. So hints go on
// a connection of their own, which writes nothing, and many go at once.
class Notifier final : public BackgroundLoop {
 public:
  struct Message {
    std::set<std::string> queued = {};  // Pools.
    std::vector<std::int64_t> ended = {};
    bool cancel_requested = false;
  };

  // `on_message` is given the messages of other replicas.
  Notifier(const std::string& url, std::function<void(const Message&)> on_message)
      : connection_(url, "hints", "LISTEN threadmill"), on_message_(std::move(on_message)) {}

  void Send(const Message& message) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);
  int input() const override { return connection_.fd(); }

  Connection connection_;
  const std::function<void(const Message&)> on_message_;
  Deadline last_sent_;

  Mutex mutex_;
  Message unsent_ ABSL_GUARDED_BY(mutex_);
  bool has_unsent_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace threadmill::service::postgres
