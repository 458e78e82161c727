#include "threadmill/internal/dependency.h"

namespace threadmill::internal {

void Dependency::Follow(FutureState& owner, Ref<FutureState> source, ListenerList& ready) {
  if (source.get() == &owner) {
    owner.Publish(Dropped(absl::FailedPreconditionError("the future waits for itself")), ready);
  }
  bool is_wanted = false;
  {
    const Locked lock(owner.lock_);
    is_wanted = !owner.decided();
    if (is_wanted) {
      std::swap(source_, source);
      if (source_->AddDependent(*this)) return;
    }
  }
  if (!is_wanted) source->CancelUnlessDependedOn();
  ready.PushBack(*this);
}

bool Dependency::Unfollow(FutureState& owner) {
  Ref<FutureState> source;
  const Locked lock(owner.lock_);
  if (owner.decided()) return false;
  source_->RemoveDependent(*this, nullptr);
  std::swap(source, source_);
  return true;
}

Listener* Dependency::Abandon(FutureState& owner, StateList& unwanted) {
  const Locked lock(owner.lock_);
  return source_ && source_->RemoveDependent(*this, &unwanted) ? this : nullptr;
}

void Dependency::ListSource(FutureState& owner, StateList& needed) {
  const Locked lock(owner.lock_);
  if (!owner.decided() && source_) source_->ListIfPending(needed);
}

void Dependency::ReleaseSource(FutureState& owner) {
  Ref<FutureState> source;
  const Locked lock(owner.lock_);
  std::swap(source, source_);
}

}  // namespace threadmill::internal
