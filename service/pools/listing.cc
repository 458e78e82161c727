// One list of the tasks of several backends.
#include <deque>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "service/base/status.h"
#include "service/pools/task_router.h"

namespace threadmill::service {
namespace {

struct Cursor {
  // Leaves `ahead` empty only at the end.
  absl::Status Refill(const TaskListing& listing, const std::string& after, bool is_alone) {
    if (!ahead.empty() || at_end) return absl::OkStatus();
    absl::StatusOr<Tasks> batch = backend->List(listing, after);
    // A listing that another replica began goes on here, with the tasks that the two share.
    if (absl::IsFailedPrecondition(batch.status())) {
      if (is_alone) return Invalid(batch.status().message());
      batch = Tasks();
    }
    RETURN_IF_ERROR(batch.status());
    ahead.assign(batch->begin(), batch->end());
    at_end = ahead.empty();
    return absl::OkStatus();
  }

  Backend* backend;
  std::deque<TaskRef> ahead = {};
  bool at_end = false;
};

}  // namespace

// A token is the id of the last task taken from each backend, with slashes between them.
absl::StatusOr<std::string> TaskRouter::List(const TaskListing& listing,
                                             const std::string& page_token,
                                             const TaskVisitor& visit) const {
  const std::vector<Backend*> backends = BackendsOf(listing.selection.pool);
  const int count = static_cast<int>(backends.size());
  std::vector<std::string> last = absl::StrSplit(page_token, absl::MaxSplits('/', count - 1));
  last.resize(count);
  std::vector<Cursor> cursors(count);
  for (int i = 0; i < count; ++i) cursors[i].backend = backends[i];
  while (true) {
    Cursor* next = nullptr;
    for (int i = 0; i < count; ++i) {
      RETURN_IF_ERROR(cursors[i].Refill(listing, last[i], /*is_alone=*/count == 1));
      if (cursors[i].at_end) continue;
      if (!next || (cursors[i].ahead[0]->create_time() < next->ahead[0]->create_time()) !=
                       listing.newest_first) {
        next = &cursors[i];
      }
    }
    if (next == nullptr) return "";
    if (!visit(*next->ahead[0])) break;
    last[next - cursors.data()] = next->ahead[0]->id();
    next->ahead.pop_front();
  }
  return std::string(absl::StripSuffix(absl::StrJoin(last, "/"), "/"));
}

}  // namespace threadmill::service
