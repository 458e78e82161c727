// A counted pointer to the state of a future.
#pragma once

#include <concepts>
#include <utility>

namespace threadmill::internal {

// Like `std::shared_ptr`, for a `T` that counts its own references with `AddRef` and `Release`.
template <typename T>
class Ref {
 public:
  Ref() = default;
  explicit Ref(T& object) : object_(&object) { object.AddRef(); }
  Ref(const Ref& other) : object_(other.object_) {
    if (object_ != nullptr) object_->AddRef();
  }
  Ref(Ref&& other) noexcept : object_(other.Leak()) {}
  template <std::derived_from<T> U>
  Ref(Ref<U>&& other) noexcept : object_(other.Leak()) {}  // NOLINT(*-explicit-*)

  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }

  ~Ref() {
    if (object_ != nullptr) object_->Release();
  }

  // These two pass on a reference that is already counted.
  static Ref Adopt(T& object) {
    Ref adopted;
    adopted.object_ = &object;
    return adopted;
  }
  T* Leak() { return std::exchange(object_, nullptr); }

  T* get() const { return object_; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  T* object_ = nullptr;
};

}  // namespace threadmill::internal
