// Keeping the stored results within the retention.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "service/backends/postgres/transaction.h"
#include "service/jobs/retention.h"

namespace threadmill::service::postgres {

// No result is evicted sooner, so that a waiter on another replica gets to read it.
inline constexpr std::chrono::seconds kShortestRetention(3);

// One replica evicts at a time, so together they evict no more than one would. For one thread.
class Evictor {
 public:
  struct Evicted {
    std::int64_t results = 0;
    bool has_more = false;
  };

  absl::StatusOr<Evicted> EvictSome(Connection& connection, const Context& context);

 private:
  struct Round {
    Transaction& transaction;
    const Retention& retention;
    absl::Time now;
    Evicted evicted = {};
  };

  // Takes what it evicts off `held`.
  absl::Status Apply(const std::string& client, const Quota& quota, Budget::Amount& held,
                     Round& round);

  // An evicted row stays in the index until a vacuum, which a long transaction holds back. So each
  // class is read from the oldest result that the last round saw, and only now and then from its
  // start.
  std::map<std::pair<std::string, EvictionOrder>, absl::Time> oldest_;  // By client too.
  Deadline next_rewind_;
  // A rise also starts it afresh, since it has passed over the children of parents that waited.
  std::int64_t long_forks_ = 0;
};

}  // namespace threadmill::service::postgres
