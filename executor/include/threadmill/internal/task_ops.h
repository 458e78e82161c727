// How a Task stores and calls a callable whose type it has forgotten.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <stop_token>
#include <type_traits>
#include <utility>

#include "absl/status/status.h"
#include "threadmill/internal/closure.h"

namespace threadmill::internal {

inline constexpr std::size_t kInlineSize = 48;
inline constexpr std::size_t kInlineAlignment = 16;

template <typename F>
concept TakesStopToken = std::is_invocable_v<F&, const std::stop_token&>;

template <typename F>
concept Runnable = TakesStopToken<F> || std::is_invocable_v<F&>;

template <Runnable F>
decltype(auto) Call(F& callable, const std::stop_token& stop) {
  if constexpr (TakesStopToken<F>) {
    return callable(stop);
  } else {
    return callable();
  }
}

// True for a null function pointer, or an empty `std::function` or `Task`.
template <typename F>
bool IsNull(const F& callable) {
  if constexpr (!std::is_empty_v<F> && !std::is_function_v<F> &&
                requires { callable == nullptr; }) {
    return callable == nullptr;
  } else {
    return false;
  }
}

struct TaskOps {
  void (*run)(void* storage, const std::stop_token& stop);
  // Each of these three ends the life of the object in `storage`.
  void (*relocate)(void* storage, void* destination) noexcept;
  void (*finish)(void* storage) noexcept;
  void (*drop)(void* storage, const absl::Status& reason) noexcept;
  std::size_t size;  // Of the object's state: 0 if it has none.
  bool has_on_done;
  // Copying its bytes relocates the object, and there is nothing to finish.
  bool is_plain;
};

template <typename F>
class TaskModel {
  // The frame of a coroutine shares the callable, whose captures it uses after the task has ended.
  static constexpr bool kShared =
      kIsFuture<decltype(Call(std::declval<F&>(), std::declval<const std::stop_token&>()))>;
  static constexpr bool kInline = !kShared && sizeof(F) <= kInlineSize &&
                                  alignof(F) <= kInlineAlignment &&
                                  std::is_nothrow_move_constructible_v<F>;
  static constexpr bool kHasOnDone = requires(F& callable) { callable.OnDone(); };
  using Pointer = std::conditional_t<kShared, std::shared_ptr<F>, std::unique_ptr<F>>;
  using Stored = std::conditional_t<kInline, F, Pointer>;
  static constexpr bool kPlain = std::is_trivially_copyable_v<Stored> && !kHasOnDone;
  static constexpr std::size_t kSize = kPlain && std::is_empty_v<Stored> ? 0 : sizeof(Stored);

  static Stored* Open(void* storage) { return std::launder(static_cast<Stored*>(storage)); }

  static void Run(void* storage, const std::stop_token& stop) {
    if constexpr (kShared) {
      auto call = [kept = *Open(storage)](const std::stop_token& token) {
        return Call(*kept, token);
      };
      CallOnce(call, stop).Detach();
    } else {
      static_cast<void>(Call(Get(storage), stop));
    }
  }

  static void Relocate(void* storage, void* destination) noexcept {
    ::new (destination) Stored(std::move(*Open(storage)));
    std::destroy_at(Open(storage));
  }

  static void Finish(void* storage) noexcept {
    if constexpr (kHasOnDone) Get(storage).OnDone();
    std::destroy_at(Open(storage));
  }

  static void Drop(void* storage, const absl::Status& reason) noexcept {
    if constexpr (requires { Get(storage).OnDropped(reason); }) Get(storage).OnDropped(reason);
    std::destroy_at(Open(storage));
  }

 public:
  static constexpr TaskOps kOps = {&Run, &Relocate, &Finish, &Drop, kSize, kHasOnDone, kPlain};

  template <typename Source>
  static void Construct(void* storage, Source&& source) {
    if constexpr (kInline) {
      ::new (storage) Stored(std::forward<Source>(source));
    } else {
      ::new (storage) Stored(std::make_unique<F>(std::forward<Source>(source)));
    }
  }

  static F& Get(void* storage) {
    if constexpr (kInline) {
      return *Open(storage);
    } else {
      return **Open(storage);
    }
  }
};

}  // namespace threadmill::internal
