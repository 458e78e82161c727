#pragma once

#include <cstdio>
#include <cstdlib>

// libFuzzer takes an abort for a finding, and saves the input.
#define REQUIRE(condition) \
  ((condition) ? void() : (std::fputs("does not hold: " #condition "\n", stderr), std::abort()))
