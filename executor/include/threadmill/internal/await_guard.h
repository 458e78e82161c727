// A compile-time refusal of the `co_await` expressions that GCC 12 miscompiles.
//
// In a statement that contains `co_await`, GCC 12 copies the members of a temporary lambda or
// aggregate byte by byte, and destroys both copies. It also looks up the destructor of each
// temporary in such a statement again, with the coroutine's access rights. So a default argument
// with a private destructor compiles in every statement but these.
#pragma once

#include <type_traits>

namespace threadmill {
template <typename T>
class Channel;
class Executor;
template <typename T>
class Future;
class Task;
class TaskGroup;
class ThreadPoolExecutor;
class TimedExecutor;
}  // namespace threadmill

namespace threadmill::internal {

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
inline constexpr bool kAwaitDestroysTemporariesTwice = true;
#else
inline constexpr bool kAwaitDestroysTemporariesTwice = false;
#endif

// The compiler quotes the line of the destructor, so that line is the error message.
class RefusedByGcc12 {
 public:
  RefusedByGcc12() {}  // NOLINT(*-equals-default)

 private:
  template <typename T>
  friend class threadmill::Channel;
  friend class threadmill::Executor;
  template <typename T>
  friend class threadmill::Future;
  friend class threadmill::Task;
  friend class threadmill::TaskGroup;
  friend class threadmill::ThreadPoolExecutor;
  friend class threadmill::TimedExecutor;

  // clang-format off
  // NOLINTNEXTLINE(*-equals-default)
  ~RefusedByGcc12() {}  // GCC 12 destroys this call's temporary argument twice in a co_await statement. Give the argument or the future a name in a statement of its own, or use GCC 13 or later.
  // clang-format on
};

struct Unguarded {};

// The type of a last, defaulted parameter, for a function whose argument is an `Argument&&`.
template <typename Argument, bool kMayBeMiscompiled = true>
using AwaitGuard = const std::conditional_t<kAwaitDestroysTemporariesTwice && kMayBeMiscompiled &&
                                                !std::is_trivially_destructible_v<Argument>,
                                            RefusedByGcc12, Unguarded>&;

}  // namespace threadmill::internal
