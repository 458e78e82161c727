#include "service/backends/postgres/claiming/leases.h"

#include <algorithm>
#include <map>

#include "service/backends/postgres/store/claim_queries.h"

namespace threadmill::service::postgres {

std::shared_ptr<Lease> Leases::Add(std::int64_t id, Deadline asked) {
  auto lease = std::make_shared<Lease>(id, asked);
  const Lock lock(mutex_);
  held_.push_back(lease);
  return lease;
}

// It asks even with nothing to renew, so that it finds a dead connection before a lease needs it.
Deadline Leases::Step() {
  const Duration span = context_.config.lease;
  const Deadline asked = context_.clock.Now();
  const Deadline next = After(std::min<Duration>(span / 8, kPollInterval));
  std::map<std::int64_t, std::shared_ptr<Lease>> leases;
  std::vector<std::int64_t> ids;
  {
    const Lock lock(mutex_);
    std::erase_if(held_, [&](const std::weak_ptr<Lease>& weak) {
      const std::shared_ptr<Lease> lease = weak.lock();
      if (!lease) return true;
      leases[ids.emplace_back(lease->id)] = lease;
      return false;
    });
  }
  for (const std::int64_t id :
       RenewLeases(connection_, ids, span).Get().value_or(std::vector<std::int64_t>())) {
    leases.at(id)->renewed_at = asked;
  }
  return next;
}

}  // namespace threadmill::service::postgres
