// Carries hints between replicas, with NOTIFY.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "service/base/mutex.h"
#include "service/postgres/connection.h"
#include "service/postgres/routine.h"

namespace threadmill::service::postgres {

// A transaction that notifies holds a lock on the whole server until it is on disk. So hints go on
// a connection of their own, which writes nothing, and many go at once.
class Herald final : public Routine {
 public:
  struct Bulletin {
    std::set<std::string> queued = {};  // Pools.
    std::vector<std::int64_t> ended = {};
    bool cancel_requested = false;
  };

  // `hear` is given the bulletins of other replicas.
  Herald(const std::string& url, std::function<void(const Bulletin&)> hear)
      : connection_(url, "hints", "LISTEN threadmill"), hear_(std::move(hear)) {}

  void Tell(const Bulletin& bulletin) ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);
  int input() const override { return connection_.fd(); }

  Connection connection_;
  const std::function<void(const Bulletin&)> hear_;
  Deadline last_sent_;

  Mutex mutex_;
  Bulletin unsent_ ABSL_GUARDED_BY(mutex_);
  bool has_news_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace threadmill::service::postgres
