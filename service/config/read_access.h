// `tls` and `auth`.
#pragma once

#include "service/config/config.h"
#include "service/config/node.h"
#include "service/config/sources.h"

namespace threadmill::service {

// Sets `config.tls` and `config.auth`. Returns whether they settle who may call: holders of a token
// or of a certificate or, in so many words, anyone.
bool ReadAccess(const Section& top, Sources& sources, Config& config);

}  // namespace threadmill::service
