// Limits how many things of one kind, such as connections, each named client has at once.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "service/base/mutex.h"

namespace threadmill::service {

// Thread-safe.
class ClientPermits {
 public:
  // It counts until it is destroyed, and so does each copy. It may outlive its `ClientPermits`.
  using Permit = std::shared_ptr<const void>;

  // Null if the client has `most` already.
  Permit Take(const std::string& client, std::int64_t most) ABSL_LOCKS_EXCLUDED(mutex_) {
    const Lock lock(mutex_);
    Permit& original = originals_[client];
    if (!original) original = std::make_shared<bool>();
    return original.use_count() > most ? nullptr : original;
  }

 private:
  Mutex mutex_;
  std::map<std::string, Permit> originals_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
