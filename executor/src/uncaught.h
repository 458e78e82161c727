// What becomes of exceptions that have no caller to go to.
#pragma once

#include <exception>
#include <functional>
#include <string>

namespace threadmill::internal {

std::string Describe(const std::exception_ptr& thrown);

// Passes `thrown` to `handler`. If there is none, or it throws too, writes a line to standard
// error.
void ReportUncaught(const std::exception_ptr& thrown,
                    const std::function<void(std::exception_ptr)>& handler = {});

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

}  // namespace threadmill::internal
