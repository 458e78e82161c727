// Making and passing on errors. Whoever has this header has `Status`, `StatusOr` and `StrCat`.
#pragma once

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define RETURN_IF_ERROR(expression) \
  if (absl::Status status_ = (expression); !status_.ok()) return status_

#define THREADMILL_PASTE(a, b) a##b
#define THREADMILL_RESULT(line) THREADMILL_PASTE(result_, line)
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSIGN_OR_RETURN(target, expression)                                          \
  auto THREADMILL_RESULT(__LINE__) = (expression);                                    \
  if (!THREADMILL_RESULT(__LINE__).ok()) return THREADMILL_RESULT(__LINE__).status(); \
  target = *std::move(THREADMILL_RESULT(__LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace threadmill::service {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// "<what>: <the system's words for error>".
inline absl::Status SystemError(const std::string& what, int error = errno) {
  return absl::Status(error == ENOENT ? absl::StatusCode::kNotFound : absl::StatusCode::kUnknown,
                      absl::StrCat(what, ": ", std::generic_category().message(error)));
}

// For an error that reads on from a name, as "is empty" does from "--pool".
template <typename T>
absl::StatusOr<T> Named(const std::string& name, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Invalid(name, " ", result.status().message());
}
inline absl::Status Named(const std::string& name, const absl::Status& status) {
  return status.ok() ? status : Invalid(name, " ", status.message());
}

inline std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

}  // namespace threadmill::service
