#include "service/model/limits.h"

#include <algorithm>

namespace threadmill::service {

void Budget::Charge::Add(Amount change) const {
  Budget& budget = *account_->budget;
  const Lock lock(budget.mutex_);
  budget.Add(*account_, change);
}

void Budget::SetShares(Shares shares) {
  const Lock lock(mutex_);
  shares_ = std::move(shares);
}

absl::StatusOr<Budget::Charge> Budget::Admit(std::int64_t bytes, const Limits& limits,
                                             const std::string& client) {
  const Lock lock(mutex_);
  Account& account = AccountOf(client);
  if (!client.empty()) RETURN_IF_ERROR(CheckShare(account.used, bytes, limits, shares_, client));
  RETURN_IF_ERROR(CheckWhole(bytes, limits));
  Add(account, {1, bytes});
  return Charge(account, {1, bytes});
}

absl::Status Budget::Check(std::int64_t bytes, const Limits& limits) const {
  const Lock lock(mutex_);
  return CheckWhole(bytes, limits);
}

Budget::Charge Budget::Hold(std::int64_t bytes, const std::string& client) {
  const Lock lock(mutex_);
  Account& account = AccountOf(client);
  Add(account, {1, bytes});
  return {account, {1, bytes}};
}

std::int64_t Budget::room(const Limits& limits, const std::string& client) const {
  const std::int64_t own = client.empty() ? 0 : used_by(client).bytes;
  const Lock lock(mutex_);
  const std::int64_t left = limits.pending_size - Counted(limits).bytes;
  return client.empty() ? left : std::min(left, shares_.Part(client, limits.pending_size) - own);
}

Budget::Amount Budget::used() const {
  const Lock lock(mutex_);
  return used_;
}

Budget::Amount Budget::used_by(const std::string& client) const {
  const Lock lock(mutex_);
  const auto found = clients_.find(client);
  return found == clients_.end() ? Amount() : found->second.used;
}

absl::Status Budget::CheckRoom(Amount used, std::int64_t bytes, const Limits& limits) {
  if (bytes > limits.pending_size) {
    return PayloadTooLarge(absl::StrCat("and params are ", bytes, " bytes, more than all of ",
                                        "limits.pending_size, ", limits.pending_size));
  }
  if (used.count >= limits.pending_count) {
    return Refuse(Reason::kPendingLimit, "the server holds limits.pending_count, ",
                  limits.pending_count, ", of unfinished tasks and unsent replies");
  }
  if (bytes <= limits.pending_size - used.bytes) return absl::OkStatus();
  return Refuse(Reason::kPendingLimit, "the server holds ", used.bytes,
                " bytes of unfinished tasks and unsent replies, and ", bytes,
                " more would pass limits.pending_size, ", limits.pending_size);
}

absl::Status Budget::CheckShare(Amount used, std::int64_t bytes, const Limits& limits,
                                const Shares& shares, const std::string& client) {
  const Amount share = {shares.Part(client, limits.pending_count),
                        shares.Part(client, limits.pending_size)};
  if (used.count >= share.count) return ShareFull(client, "limits.pending_count", share.count);
  if (used.count == 0 || bytes <= share.bytes - used.bytes) return absl::OkStatus();
  return ShareFull(client, "limits.pending_size", share.bytes);
}

Budget::Account& Budget::AccountOf(const std::string& client) {
  return client.empty() ? operator_ : clients_.try_emplace(client, Account{this}).first->second;
}

void Budget::Add(Account& account, Amount change) {
  for (Amount* const sum : {&used_, &account.used})
    *sum = {sum->count + change.count, sum->bytes + change.bytes};
}

Budget::Amount Budget::Counted(const Limits& limits) const {
  Amount counted = operator_.used;
  for (const auto& [client, account] : clients_) {
    if (account.used.count == 0) continue;
    counted.count += std::min(account.used.count, shares_.Part(client, limits.pending_count));
    counted.bytes += std::min(account.used.bytes, shares_.Part(client, limits.pending_size));
  }
  return counted;
}

// The first test spares most tasks a pass over the clients.
absl::Status Budget::CheckWhole(std::int64_t bytes, const Limits& limits) const {
  return CheckRoom(used_, bytes, limits).ok() ? absl::OkStatus()
                                              : CheckRoom(Counted(limits), bytes, limits);
}

}  // namespace threadmill::service
