// The claims that a shared pool's remote workers hold, and may bring to any replica.
#pragma once

#include "service/backends/postgres/claiming/claimer.h"
#include "service/remote/attempt_store.h"

namespace threadmill::service::postgres {

// It has a connection of its own. `claimer` outlives its use.
class HeldClaims final : public AttemptStore {
 public:
  HeldClaims(Claimer& claimer, const Context& context)
      : claimer_(claimer), context_(context), connection_(context.config.url, "workers") {}

  std::vector<bool> RecordHolders(std::span<const Holding> holdings) override;
  bool is_shared() const override { return true; }
  absl::StatusOr<std::vector<Task>> TakeOver(const std::string& worker,
                                             std::int64_t connection) override;
  void OnSlotsFreed() override { claimer_.OnSlotsFreed(); }

 private:
  Claimer& claimer_;
  const Context& context_;
  Connection connection_;
};

}  // namespace threadmill::service::postgres
