// How much the server holds for its clients, and for how long.
#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "service/base/mutex.h"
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

// What unfinished tasks and unsent replies take of the `Limits`. Thread-safe.
class Budget {
 public:
  struct Amount {
    std::int64_t count = 0;
    std::int64_t bytes = 0;
  };

  // A share of the budget, given back on destruction.
  class Charge {
   public:
    Charge() = default;
    Charge(Charge&& other) noexcept
        : budget_(std::exchange(other.budget_, nullptr)), amount_(other.amount_) {}
    Charge& operator=(Charge other) noexcept {
      std::swap(budget_, other.budget_);
      std::swap(amount_, other.amount_);
      return *this;
    }
    ~Charge() {
      if (budget_ != nullptr) budget_->Add({-amount_.count, -amount_.bytes});
    }

    // Whatever the limits say.
    void Resize(std::int64_t bytes) {
      budget_->Add({0, bytes - std::exchange(amount_.bytes, bytes)});
    }

   private:
    friend class Budget;
    Charge(Budget& budget, Amount amount) : budget_(&budget), amount_(amount) {}

    Budget* budget_ = nullptr;
    Amount amount_;
  };

  // For a new task.
  absl::StatusOr<Charge> Admit(std::int64_t bytes, const Limits& limits) {
    const Lock lock(mutex_);
    RETURN_IF_ERROR(CheckRoom(used_, bytes, limits));
    used_ = {used_.count + 1, used_.bytes + bytes};
    return Charge(*this, {1, bytes});
  }

  // What `Admit` would refuse with, if so much were used.
  static absl::Status CheckRoom(Amount used, std::int64_t bytes, const Limits& limits) {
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

  // For a reply, which is owed whatever the limits say.
  Charge Hold(std::int64_t bytes) {
    Add({1, bytes});
    return Charge(*this, {1, bytes});
  }

  Amount used() const {
    const Lock lock(mutex_);
    return used_;
  }

 private:
  void Add(Amount amount) {
    const Lock lock(mutex_);
    used_ = {used_.count + amount.count, used_.bytes + amount.bytes};
  }

  mutable Mutex mutex_;
  Amount used_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace threadmill::service
