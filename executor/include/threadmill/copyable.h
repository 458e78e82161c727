// Whether a future copies its value to each reader, or moves it to the first.
#pragma once

#include <tuple>
#include <type_traits>
#include <vector>

namespace threadmill {

// A container claims to be copyable whatever it holds, and so does a struct with one inside. This
// looks inside vectors and tuples. For any other such type, say so before its first future:
//
//   template <>
//   inline constexpr bool threadmill::kIsCopyable<Batch> = false;
template <typename T>
inline constexpr bool kIsCopyable = std::is_copy_constructible_v<T>;

template <typename T>
inline constexpr bool kIsCopyable<std::vector<T>> = kIsCopyable<T>;

template <typename... T>
inline constexpr bool kIsCopyable<std::tuple<T...>> =
    std::conjunction_v<std::bool_constant<kIsCopyable<T>>...>;

}  // namespace threadmill
