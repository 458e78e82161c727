// A thread and a connection that the claimers of several pools share.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "service/backends/postgres/claiming/claimer.h"

namespace threadmill::service::postgres {

// It connects only once it has a pool. Thread-safe, but its owner changes its pools one at a time.
class ClaimLoop final : public BackgroundLoop {
 public:
  using Claimers = std::vector<std::shared_ptr<Claimer>>;

  ClaimLoop(const Context& context, ClaimResources& shared)
      : context_(context), shared_(shared), connection_(context.config.url, "claims") {
    connection_.ExtendTimeouts();
  }

  Claimer& Add(std::shared_ptr<DurablePool> pool) {
    Claimers next = *claimers();
    Claimer& added = *next.emplace_back(
        std::make_shared<Claimer>(std::move(pool), context_, shared_, *this, connection_));
    claimers_.Set(std::move(next));
    Wake();
    return added;
  }

  // The claimer of a stopped pool that is still configured goes on sampling its queue.
  void DropFinishedUnlessIn(const Pools& pools) {
    Claimers next = *claimers();
    std::erase_if(next, [&pools](const std::shared_ptr<Claimer>& claimer) {
      return claimer->finished() &&
             std::ranges::count(pools, &claimer->pool(), &std::shared_ptr<Pool>::get) == 0;
    });
    claimers_.Set(std::move(next));
  }

  std::shared_ptr<const Claimers> claimers() const { return claimers_.Get(); }
  const Connection& connection() const { return connection_; }

 private:
  Deadline Step() override {
    Deadline next = kNever;
    const std::shared_ptr<const Claimers> current = claimers();
    for (const std::shared_ptr<Claimer>& claimer : *current) next = std::min(next, claimer->Step());
    return context_.clock.BlockUntil(next);
  }

  const Context& context_;
  ClaimResources& shared_;
  Connection connection_;
  AtomicSnapshot<Claimers> claimers_;
};

}  // namespace threadmill::service::postgres
