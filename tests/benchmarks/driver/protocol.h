// How a benchmark program talks to the harness: a count on standard input asks for one round of
// that size, and a line of JSON on standard output answers it.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace threadmill::benchmarks {

using Clock = std::chrono::steady_clock;
using Figures = std::map<std::string, double>;

// Says that the program is ready, then answers each request with `round`, until the input ends.
void Serve(const std::function<Figures(std::int64_t count)>& round);

// Ends the program at once, since its figures would be wrong.
[[noreturn]] void Fail(std::string_view why);

inline double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace threadmill::benchmarks
