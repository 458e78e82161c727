#include <utility>

#include "pool_core.h"
#include "threadmill/admission.h"

namespace threadmill {

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  Reservation incoming(std::move(other));
  std::swap(pool_, incoming.pool_);
  return *this;
}

Reservation Reservation::Duplicate() const {
  if (pool_) pool_->AddReservation();
  return Reservation(pool_);
}

Reservation::~Reservation() {
  if (pool_) pool_->ReleaseReservation();
}

}  // namespace threadmill
