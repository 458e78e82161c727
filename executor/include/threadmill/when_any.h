// The first of many futures to complete.
#pragma once

#include <concepts>
#include <cstddef>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "threadmill/future.h"
#include "threadmill/internal/join.h"

namespace threadmill {

template <typename T>
struct FirstDone {
  std::size_t index = 0;
  Future<T> future;  // Complete, with any outcome.
};

// Completes when any input does, and says which. The others go on, so it can be called again with
// the rest. Cancelling it before then cancels them all. With no input it is INVALID_ARGUMENT.
// For the first *success*, see `InvokeAny`.
//
//   FirstDone<Page> first = WhenAny(primary, backup).Get().value();
template <typename T>
Future<FirstDone<T>> WhenAny(std::vector<Future<T>> futures) {
  const auto pick = [](auto& output, auto& inputs, internal::Join::Index first) {
    if (!first) return internal::Dropped(absl::InvalidArgumentError("WhenAny needs a future"));
    return output.Store(FirstDone<T>{*first, inputs[*first]});
  };
  return internal::MakeJoin<FirstDone<T>>(internal::Join::Rule::kAny, std::move(futures), pick);
}

template <typename T, std::same_as<Future<T>>... Rest>
Future<FirstDone<T>> WhenAny(Future<T> first, Rest... rest) {
  return WhenAny(std::vector<Future<T>>{std::move(first), std::move(rest)...});
}

}  // namespace threadmill
