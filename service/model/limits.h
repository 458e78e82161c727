// How much the server holds for its clients, and for how long.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "service/base/mutex.h"
#include "service/base/shares.h"
#include "service/base/status.h"
#include "service/base/units.h"
#include "service/model/refusal.h"
#include "service/model/request.h"

namespace threadmill::service {

struct Limits {
  std::int64_t payload_size = 64 * kMiB;
  std::int64_t output_size = 64 * kMiB;
  std::int64_t pending_size = kGiB;
  std::int64_t pending_count = 1'000'000;
  std::int64_t stream_size = 16 * kGiB;
  std::int64_t spool_size = 32 * kGiB;
};

struct Retention {
  Duration age = std::chrono::days(1);
  Duration failed_age = std::chrono::days(7);
  Duration request_id_age = std::chrono::days(1);
  std::int64_t request_id_count = 1'000'000;
  std::int64_t count = 100'000;
  std::int64_t size = 256 * kMiB;
  std::int64_t disk_size = 4 * kGiB;  // In place of `size`, for the results in `data_dir`.
};

// A result of this size takes no more than its call does anyway.
inline constexpr std::int64_t kSmallResult = 16 * kKiB;

// Results are evicted in this order, and then oldest first.
enum class EvictionOrder : std::uint8_t {
  kTooLarge,   // For `Retention::size`: it would push out all others, and then itself.
  kDelivered,  // To a parent, or to a waiting caller who has no `request_id` to ask again with.
  kUndelivered,
  kUnsuccessful,
  kEvicted,  // Only what `Retention::request_id_age` keeps is left.
};

// For a task that succeeds.
inline EvictionOrder EvictionOrderOf(const Request& request) {
  const bool is_delivered =
      (request.wait && request.request_id.empty()) || request.lineage().has_parent();
  return is_delivered ? EvictionOrder::kDelivered : EvictionOrder::kUndelivered;
}

// What unfinished tasks and unsent replies take of the `Limits`. `client` is a named client, which
// is also held to its share, or empty. Thread-safe.
class Budget {
  struct Account;

 public:
  struct Amount {
    std::int64_t count = 0;
    std::int64_t bytes = 0;
  };

  // A part of the budget, given back on destruction.
  class Charge {
   public:
    Charge() = default;
    Charge(Charge&& other) noexcept
        : account_(std::exchange(other.account_, nullptr)), amount_(other.amount_) {}
    Charge& operator=(Charge other) noexcept {
      std::swap(account_, other.account_);
      std::swap(amount_, other.amount_);
      return *this;
    }
    ~Charge() {
      if (account_ != nullptr) Add({-amount_.count, -amount_.bytes});
    }

    // Whatever the limits say.
    void Resize(std::int64_t bytes) { Resize({amount_.count, bytes}); }
    void Resize(Amount amount) {
      const Amount before = std::exchange(amount_, amount);
      Add({amount.count - before.count, amount.bytes - before.bytes});
    }

   private:
    friend class Budget;
    Charge(Account& account, Amount amount) : account_(&account), amount_(amount) {}
    void Add(Amount change) const;

    Account* account_ = nullptr;
    Amount amount_;
  };

  void SetShares(Shares shares) ABSL_LOCKS_EXCLUDED(mutex_);

  // For a new task.
  absl::StatusOr<Charge> Admit(std::int64_t bytes, const Limits& limits,
                               const std::string& client = {}) ABSL_LOCKS_EXCLUDED(mutex_);
  // What `Admit` would refuse the operator's task with.
  absl::Status Check(std::int64_t bytes, const Limits& limits) const ABSL_LOCKS_EXCLUDED(mutex_);
  // For a reply, which is owed whatever the limits say.
  Charge Hold(std::int64_t bytes, const std::string& client = {}) ABSL_LOCKS_EXCLUDED(mutex_);

  // The bytes that are left for `client`. It is negative once replies have passed the limit.
  std::int64_t room(const Limits& limits, const std::string& client) const
      ABSL_LOCKS_EXCLUDED(mutex_);
  Amount used() const ABSL_LOCKS_EXCLUDED(mutex_);
  Amount used_by(const std::string& client) const ABSL_LOCKS_EXCLUDED(mutex_);

  // The two rules of `Admit`, if so much were used by all, or by `client`. A client that holds
  // nothing may submit a task that is larger than its share.
  static absl::Status CheckRoom(Amount used, std::int64_t bytes, const Limits& limits);
  static absl::Status CheckShare(Amount used, std::int64_t bytes, const Limits& limits,
                                 const Shares& shares, const std::string& client);

 private:
  struct Account {
    Budget* budget;
    Amount used = {};  // Guarded by the budget's lock.
  };

  Account& AccountOf(const std::string& client) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Add(Account& account, Amount change) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // What is used, without what clients hold beyond their shares: that must not keep others out.
  Amount Counted(const Limits& limits) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status CheckWhole(std::int64_t bytes, const Limits& limits) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  mutable Mutex mutex_;
  Amount used_ ABSL_GUARDED_BY(mutex_);
  Shares shares_ ABSL_GUARDED_BY(mutex_);
  Account operator_ ABSL_GUARDED_BY(mutex_) = {this};
  std::map<std::string, Account> clients_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
