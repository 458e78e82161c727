// Running again the stored tasks that ended without success.
#pragma once

#include "service/backends/postgres/context.h"

namespace threadmill::service::postgres {

// As `Backend::Rerun`. It blocks, on a connection of its own. A new task is committed together with
// the mark on the one that it repeats.
absl::Status RerunStored(const TaskSelection& selection, bool count_only, const Context& context,
                         RerunResult& result);

}  // namespace threadmill::service::postgres
