// Carries hints between replicas, with NOTIFY.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/background_loop.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// A transaction that notifies holds a lock on the whole server until it is on disk. So hints go on
// a connection of their own, which writes nothing, and many go at once.
class Notifier final : public BackgroundLoop {
 public:
  // `on_hint` is given the hints of other replicas.
  Notifier(const std::string& url, std::function<void(const Hint&)> on_hint)
      : connection_(url, "hints"), on_hint_(std::move(on_hint)) {
    connection_.Listen();
  }

  void Send(const Hint& hint) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);
  int input() const override { return connection_.fd(); }

  Connection connection_;
  const std::function<void(const Hint&)> on_hint_;
  Deadline last_sent_;

  Mutex mutex_;
  Hint unsent_ ABSL_GUARDED_BY(mutex_);
  bool has_unsent_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace threadmill::service::postgres
