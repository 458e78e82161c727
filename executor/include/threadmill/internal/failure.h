// Why a future has no value.
#pragma once

#include <atomic>
#include <exception>
#include <memory>

#include "absl/status/status.h"

namespace threadmill::internal {

// Either an exception or a status that is not OK.
struct Failure {
  void MarkRead() const { is_read.store(true, std::memory_order_relaxed); }

  std::exception_ptr thrown = {};
  absl::Status status = {};
  // Whether the status is one that user code returned, rather than why that code did not run.
  bool returned = false;
  // Whether user code has been given the exception.
  mutable std::atomic<bool> is_read = false;
};

// Null means success. The stages of a chain share one failure.
using FailurePtr = std::shared_ptr<const Failure>;

// These two give null for an OK status.
FailurePtr Returned(const absl::Status& status);
FailurePtr Dropped(const absl::Status& reason);
// If the failure is destroyed unread, the pool that is running the caller hears of the exception.
FailurePtr Thrown(std::exception_ptr thrown);

// Rethrows the exception, if that is what it is.
const absl::Status& StatusOrThrow(const Failure& failure);

}  // namespace threadmill::internal
