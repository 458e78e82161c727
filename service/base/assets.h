// The files that are compiled into the program. CMakeLists.txt names them.
#pragma once

#include <string_view>

namespace threadmill::service {

std::string_view Asset(std::string_view name);

}  // namespace threadmill::service
