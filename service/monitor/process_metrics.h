// The `process_*` metrics that Prometheus's own client libraries give.
#pragma once

#include "service/monitor/family.h"

namespace threadmill::service {

// They cover this process and not its children. What /proc does not tell is left out.
void AddProcess(Families& families);

}  // namespace threadmill::service
