#include "driver/protocol.h"

#include <cstdlib>
#include <iomanip>
#include <iostream>

namespace threadmill::benchmarks {
namespace {

void Answer(const Figures& figures) {
  std::cout << std::setprecision(12) << '{';
  const char* separator = "";
  for (const auto& [name, value] : figures) {
    std::cout << separator << std::quoted(name) << ": " << value;
    separator = ", ";
  }
  std::cout << "}\n" << std::flush;
}

}  // namespace

void Serve(const std::function<Figures(std::int64_t count)>& round) {
  Answer({});
  for (std::int64_t count = 0; std::cin >> count;) {
    if (count <= 0) Fail("a round needs a positive count");
    Answer(round(count));
  }
}

void Fail(std::string_view why) {
  std::cerr << why << '\n';
  std::_Exit(EXIT_FAILURE);
}

}  // namespace threadmill::benchmarks
