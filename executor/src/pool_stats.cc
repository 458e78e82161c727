#include "threadmill/pool_stats.h"

#include <array>
#include <cstddef>

namespace threadmill {

std::string_view RunStateName(RunState state) {
  constexpr std::array kNames = {"running", "shutdown", "stop", "tidying", "terminated"};
  return kNames.at(static_cast<std::size_t>(state));
}

}  // namespace threadmill
