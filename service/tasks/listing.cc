#include "service/tasks/listing.h"

#include <deque>
#include <utility>

#include "absl/strings/str_split.h"
#include "service/base/status.h"

namespace threadmill::service {
namespace {

// The store's side of the merge.
class StoreCursor {
 public:
  StoreCursor(Store* store, const TaskFilter& filter, std::string after)
      : store_(store), filter_(filter), last_(std::move(after)) {}

  // Visits the tasks made before `time`. Returns false if the page is full.
  absl::StatusOr<bool> VisitBefore(absl::Time time, const TaskVisitor& visit) {
    while (store_ != nullptr) {
      if (ahead_.empty()) {
        ASSIGN_OR_RETURN(const auto batch, store_->List(filter_, last_));
        ahead_.assign(batch.begin(), batch.end());
        if (batch.empty()) store_ = nullptr;
        continue;
      }
      if (ahead_.front()->create_time() >= time) break;
      if (!visit(*ahead_.front())) return false;
      last_ = ahead_.front()->id();
      ahead_.pop_front();
    }
    return true;
  }

  const std::string& last() const { return last_; }

 private:
  Store* store_;  // Null once it has no more.
  const TaskFilter& filter_;
  std::string last_;
  std::deque<Store::Handle> ahead_;
};

}  // namespace

// A token is the id of the last task taken from memory and, after a slash, of the last stored one.
absl::StatusOr<std::string> ListTasks(JobTable& table, Store* store, const TaskFilter& filter,
                                      const std::string& page_token, const TaskVisitor& visit) {
  std::pair<std::string, std::string> last = {page_token, ""};
  if (store != nullptr) last = absl::StrSplit(page_token, absl::MaxSplits('/', 1));
  StoreCursor stored(store, filter, last.second);
  absl::StatusOr<bool> room = true;
  const auto merge = [&](const Job& job) {
    if (filter.state && job.state() != filter.state) return true;
    if (!filter.pool.empty() && job.pool_name() != filter.pool) return true;
    room = stored.VisitBefore(job.create_time(), visit);
    if (room.value_or(false)) room = visit(job);
    if (room.value_or(false)) last.first = job.id();
    return room.value_or(false);
  };
  // A listing that another replica began goes on here, with the tasks that they share.
  if (store == nullptr || !table.IsForeign(last.first)) {
    RETURN_IF_ERROR(table.Scan(std::string(last.first), merge));
  }
  if (room.value_or(false)) room = stored.VisitBefore(absl::InfiniteFuture(), visit);
  if (!room.ok()) return room.status();
  if (*room) return "";
  return stored.last().empty() ? last.first : absl::StrCat(last.first, "/", stored.last());
}

}  // namespace threadmill::service
