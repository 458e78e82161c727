// Keeps this replica's claims alive.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "service/backends/postgres/context.h"
#include "service/backends/postgres/store/connection.h"
#include "service/base/background_loop.h"
#include "service/base/mutex.h"

namespace threadmill::service::postgres {

// Shared by the tasks that were claimed together. It is renewed for as long as any of them holds
// it.
struct Lease {
  const std::int64_t id;
  // When the statement that made or last renewed it was sent. That is before the database began it,
  // so no clocks need agree.
  std::atomic<Deadline> renewed_at;
};

// It has a connection of its own, on which it does nothing else. Thread-safe.
class Leases final : public BackgroundLoop {
 public:
  explicit Leases(const Context& context)
      : connection_(context.config.url, "leases"), context_(context) {}

  std::shared_ptr<Lease> Add(std::int64_t id, Deadline asked) ABSL_LOCKS_EXCLUDED(mutex_);
  const Connection& connection() const { return connection_; }

 private:
  Deadline Step() override ABSL_LOCKS_EXCLUDED(mutex_);

  Connection connection_;
  const Context& context_;

  Mutex mutex_;
  std::vector<std::weak_ptr<Lease>> held_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service::postgres
