// Submit in bulk.
#pragma once

#include <memory>

#include "service/rpc/call.h"

namespace threadmill::service {

std::shared_ptr<Call> MakeSubmitStream(Backend& backend, Loop& loop);

}  // namespace threadmill::service
