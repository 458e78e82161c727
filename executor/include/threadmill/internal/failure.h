// Why a future has no value.
#pragma once

#include <exception>
#include <memory>

#include "absl/status/status.h"

namespace threadmill::internal {

// Either an exception or a status that is not OK.
struct Failure {
  std::exception_ptr thrown = {};
  absl::Status status = {};
  // Whether the status is one that user code returned, rather than why that code did not run.
  bool returned = false;
};

// Null means success. The stages of a chain share one failure.
using FailurePtr = std::shared_ptr<const Failure>;

// These two give null for an OK status.
FailurePtr Returned(const absl::Status& status);
FailurePtr Dropped(const absl::Status& reason);
FailurePtr Thrown(std::exception_ptr thrown = std::current_exception());

// Rethrows the exception, if that is what it is.
const absl::Status& StatusOrThrow(const Failure& failure);

}  // namespace threadmill::internal
