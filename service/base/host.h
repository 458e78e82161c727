// The machine that the process runs on.
#pragma once

#include <unistd.h>

#include <array>
#include <string>

#include "service/base/text.h"

namespace threadmill::service {

inline std::string HostName() {
  std::array<char, 256> name = {};
  gethostname(name.data(), name.size() - 1);
  return AsUtf8(name.data());
}

}  // namespace threadmill::service
