#include "threadmill/internal/failure.h"

#include <utility>

namespace threadmill::internal {

FailurePtr Returned(const absl::Status& status) {
  if (status.ok()) return nullptr;
  return std::make_shared<Failure>(Failure{.status = status, .returned = true});
}

FailurePtr Dropped(const absl::Status& reason) {
  if (reason.ok()) return nullptr;
  return std::make_shared<Failure>(Failure{.status = reason});
}

FailurePtr Thrown(std::exception_ptr thrown) {
  return std::make_shared<Failure>(Failure{.thrown = std::move(thrown)});
}

const absl::Status& StatusOrThrow(const Failure& failure) {
  if (failure.thrown) std::rethrow_exception(failure.thrown);
  return failure.status;
}

}  // namespace threadmill::internal
