#include "settings.h"

#include <algorithm>
#include <climits>

#include "absl/strings/str_cat.h"
#include "threadmill/cpus.h"

namespace threadmill {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

absl::StatusOr<PoolSettings> Validated(const PoolSettings& settings, bool has_rejection_handler) {
  if (settings.max_size < 1) {
    return Invalid("max_size is ", settings.max_size, "; it must be at least 1");
  }
  if (settings.core_size < 0) {
    return Invalid("core_size is ", settings.core_size, "; it must be at least 0");
  }
  if (settings.max_size < settings.core_size) {
    return Invalid("max_size is ", settings.max_size, ", below core_size ", settings.core_size,
                   "; raise it or lower core_size");
  }
  if (settings.keep_alive < Duration::zero()) {
    return Invalid("keep_alive is negative; it must be at least 0");
  }
  if (settings.allow_core_timeout && settings.keep_alive == Duration::zero()) {
    return Invalid("allow_core_timeout needs a keep_alive above 0");
  }
  if (settings.queue_capacity < kUnbounded) {
    return Invalid("queue_capacity is ", settings.queue_capacity,
                   "; it must be at least 0, or unbounded");
  }
  if (settings.rejection == RejectionPolicy::kCustom && !has_rejection_handler) {
    return Invalid("rejection is custom, but the pool has no rejection_handler");
  }
  return settings;
}

}  // namespace

absl::StatusOr<PoolSettings> ResolveSettings(const PoolOptions& options) {
  const int core_size = options.core_size
                            ? *options.core_size
                            : std::min(AvailableCpus(), options.max_size.value_or(INT_MAX));
  return Validated({.core_size = core_size,
                    .max_size = options.max_size.value_or(std::max(core_size, 1)),
                    .keep_alive = options.keep_alive,
                    .allow_core_timeout = options.allow_core_timeout,
                    .queue_capacity = options.queue_capacity,
                    .queue_order = options.queue_order,
                    .growth = options.growth,
                    .rejection = options.rejection,
                    .adaptive = options.adaptive},
                   options.rejection_handler != nullptr);
}

absl::StatusOr<PoolSettings> ResolveSettings(const PoolSettings& settings,
                                             const PoolUpdate& update) {
  return internal::Updated(settings, update, /*has_rejection_handler=*/false);
}

absl::StatusOr<PoolSettings> internal::Updated(PoolSettings settings, const PoolUpdate& update,
                                               bool has_rejection_handler) {
  settings.core_size = update.core_size.value_or(settings.core_size);
  settings.max_size = update.max_size.value_or(settings.max_size);
  settings.keep_alive = update.keep_alive.value_or(settings.keep_alive);
  settings.allow_core_timeout = update.allow_core_timeout.value_or(settings.allow_core_timeout);
  settings.queue_capacity = update.queue_capacity.value_or(settings.queue_capacity);
  settings.growth = update.growth.value_or(settings.growth);
  settings.rejection = update.rejection.value_or(settings.rejection);
  settings.paused = update.paused.value_or(settings.paused);
  settings.adaptive = update.adaptive.value_or(settings.adaptive);
  return Validated(settings, has_rejection_handler);
}

}  // namespace threadmill
