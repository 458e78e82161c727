// Every method that the server has, and who may call it.
#pragma once

#include <vector>

#include "service/rpc/call.h"

namespace threadmill::service {

const std::vector<Method>& AllMethods();

}  // namespace threadmill::service
