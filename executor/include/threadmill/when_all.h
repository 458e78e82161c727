// One future for the values of many.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "threadmill/future.h"
#include "threadmill/internal/join.h"

namespace threadmill {

// Completes with every value, in order, once all have succeeded. Values are copied or taken as for
// `Then`. The first failure completes it at once with that failure, and cancels the other inputs as
// `Cancel` would. To wait for all whatever their outcomes, give each a `Recover` or `Handle` first.
//
//   Future<std::vector<Page>> pages = WhenAll(std::move(downloads));
template <typename T>
auto WhenAll(std::vector<Future<T>> futures) {
  using Values = std::conditional_t<std::is_void_v<T>, void, std::vector<internal::Stored<T>>>;
  const auto gather = [](auto& output, [[maybe_unused]] auto& inputs,
                         auto /*decisive*/) -> internal::FailurePtr {
    internal::Stored<Values> values;
    if constexpr (!std::is_void_v<T>) {
      values.reserve(inputs.size());
      for (const Future<T>& input : inputs) {
        auto& state = internal::FutureAccess::State(input);
        if (const internal::FailurePtr& taken = state.Claim()) return taken;
        values.push_back(state.Extract());
      }
    }
    return output.Store(std::move(values));
  };
  return internal::MakeJoin<Values>(internal::Join::Rule::kAll, std::move(futures), gather);
}

// The same for futures of different types. A `Future<void>` gives a `std::monostate`.
//
//   auto [user, orders] = WhenAll(FindUser(id), ListOrders(id)).Get().value();
template <typename... T>
Future<std::tuple<internal::Stored<T>...>> WhenAll(Future<T>... futures) {
  using Values = std::tuple<internal::Stored<T>...>;
  const auto gather = [](auto& output, auto& inputs, auto /*decisive*/) {
    return std::apply(
        [&](const auto&... input) {
          internal::FailurePtr taken;
          ((taken = taken ? taken : internal::FutureAccess::State(input).Claim()), ...);
          if (taken) return taken;
          return output.Store(Values(internal::FutureAccess::State(input).Extract()...));
        },
        inputs);
  };
  return internal::MakeJoin<Values>(internal::Join::Rule::kAll,
                                    std::tuple<Future<T>...>(std::move(futures)...), gather);
}

}  // namespace threadmill
