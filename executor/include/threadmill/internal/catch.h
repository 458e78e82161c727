// The library's only `try`, so that it also builds with `-fno-exceptions`.
#pragma once

#include <exception>
#include <utility>

namespace threadmill::internal {

#ifdef __cpp_exceptions

// Returns what `action` threw, or null.
template <typename F>
[[gnu::always_inline]] inline std::exception_ptr Catch(F&& action) {
  try {
    std::forward<F>(action)();
    return nullptr;
  } catch (...) {
    return std::current_exception();
  }
}

// Calls `handler(exception)` if `thrown` holds an `E`, and says whether it did.
template <typename E, typename F>
bool CatchAs(const std::exception_ptr& thrown, F&& handler) {
  try {
    std::rethrow_exception(thrown);
  } catch (const E& error) {
    std::forward<F>(handler)(error);
    return true;
  } catch (...) {
    return false;
  }
}

#else

template <typename F>
[[gnu::always_inline]] inline std::exception_ptr Catch(F&& action) {
  std::forward<F>(action)();
  return nullptr;
}

template <typename E, typename F>
bool CatchAs(const std::exception_ptr& /*thrown*/, F&& /*handler*/) {
  return false;
}

#endif

}  // namespace threadmill::internal
