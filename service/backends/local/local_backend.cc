#include "service/backends/local/local_backend.h"

#include <iterator>
#include <utility>

#include <re2/re2.h>

#include "absl/hash/hash.h"
#include "absl/strings/numbers.h"
#include "service/base/big_endian.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

// How many tasks a listing looks at under the lock, so that it never holds up others for long.
constexpr int kScanBatch = 256;

}  // namespace

absl::StatusOr<std::shared_ptr<Pool>> LocalBackend::CreatePool(const std::string& name,
                                                               const PoolConfig& config) {
  auto pool = std::make_shared<LocalPool>(name, *this, context_.events);
  RETURN_IF_ERROR(pool->Start(config));
  return pool;
}

std::optional<std::uint64_t> LocalBackend::NumberOf(const std::string& id) const {
  std::uint64_t number = 0;
  if (!absl::SimpleAtoi(id.substr(id.find('-') + 1), &number) || id != IdOf(number)) return {};
  return number <= last_number_ ? std::optional(number) : std::nullopt;
}

const LocalBackend::Original* LocalBackend::FindOriginal(const std::string& request_id) const {
  const auto found = request_ids_.find(request_id);
  if (found == request_ids_.end()) return nullptr;
  const Original& original = found->second;
  const auto entry = tasks_.find(original.number);
  const bool is_retained = entry != tasks_.end() && !IsTooOld(entry->second);
  return is_retained || After(retention_.request_id_age, original.ended) > clock_.Now() ? &original
                                                                                        : nullptr;
}

absl::StatusOr<TaskRef> LocalBackend::Repeat(const Original& original,
                                             const std::string& request_id,
                                             const std::string& fingerprint) const {
  if (original.fingerprint != fingerprint)
    return RequestIdReused(request_id, IdOf(original.number));
  const auto entry = tasks_.find(original.number);
  if (entry != tasks_.end() && !IsTooOld(entry->second)) return entry->second.task;
  return std::make_shared<EvictedTask>(IdOf(original.number), request_id, original.remains);
}

absl::StatusOr<TaskRef> LocalBackend::FindRepeat(Request& request, const absl::Status& otherwise) {
  if (const Lock lock(mutex_); FindOriginal(request.request_id) == nullptr) return otherwise;
  const std::string fingerprint = Fingerprint(request, QuickDigest);
  const Lock lock(mutex_);
  const Original* original = FindOriginal(request.request_id);
  return original == nullptr ? otherwise : Repeat(*original, request.request_id, fingerprint);
}

absl::StatusOr<TaskRef> LocalBackend::Add(std::shared_ptr<LocalTask> task) {
  const std::string& request_id = task->request().request_id;
  const std::uint64_t number = task->number();
  std::string fingerprint = request_id.empty() ? "" : Fingerprint(task->request(), QuickDigest);
  std::shared_ptr<LocalTask> evicted;  // Destroyed after the unlock.
  const Lock lock(mutex_);
  evicted = TakeUnfreed();
  if (!request_id.empty()) {
    if (const Original* original = FindOriginal(request_id))
      return Repeat(*original, request_id, fingerprint);
    request_ids_[request_id] = {number, std::move(fingerprint)};
  }
  tasks_.emplace_hint(tasks_.end(), number, Entry{std::move(task)});
  return nullptr;
}

void LocalBackend::Configure(const Config& config, const Pools& pools) {
  pools_.Set({pools.begin(), pools.end()});
  largest_retained_ = config.retention.size;
  scheduler_->Configure(pools);
  const Lock lock(mutex_);
  retention_ = config.retention;
  ResetSweep();
}

absl::StatusOr<TaskRef> LocalBackend::Find(const std::string& id, TaskHandle::Until /*until*/) {
  if (id.empty()) return Invalid("id is empty; give the id that Submit returned");
  const std::optional<std::uint64_t> number = NumberOf(id);
  if (!number) {
    return Refuse(Reason::kUnknownTask, "no task ", Quoted(id), " was accepted by this process (",
                  instance_,
                  "); another replica, or one that has since restarted, may have had it");
  }
  const Lock lock(mutex_);
  const auto found = tasks_.find(*number);
  if (found != tasks_.end() && found->second.task->admitted() && !IsTooOld(found->second)) {
    return found->second.task;
  }
  return Refuse(Reason::kUnknownTask, "task ", id, " is not retained; results are kept for ",
                FormatDuration(retention_.age), ", up to a count of ", retention_.count,
                " and a size of ", retention_.size, " bytes");
}

absl::StatusOr<TaskRef> LocalBackend::Cancel(const std::string& id) {
  absl::StatusOr<TaskRef> task = Find(id, TaskHandle::Until::kEnded);
  if (task.ok()) static_cast<LocalTask&>(**task).Stop(StopCause::kCancelled);
  return task;
}

std::vector<std::shared_ptr<LocalTask>> LocalBackend::FindNext(const TaskListing& listing,
                                                               std::uint64_t& last) const {
  std::vector<std::shared_ptr<LocalTask>> batch;
  const TaskSelection& selection = listing.selection;
  // Returns whether it has come to the end.
  const auto take = [&](auto next, const auto& end) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (int seen = 0; next != end && seen < kScanBatch; ++next, ++seen) {
      const LocalTask& task = *next->second.task;
      last = next->first;
      if (!selection.states.empty() && !selection.states.contains(task.state())) continue;
      if (task.admitted() && !IsTooOld(next->second)) batch.push_back(next->second.task);
    }
    return next == end;
  };
  for (bool at_end = false; batch.empty() && !at_end;) {
    {
      const Lock lock(mutex_);
      at_end = listing.newest_first
                   ? take(std::make_reverse_iterator(tasks_.lower_bound(last)), tasks_.rend())
                   : take(tasks_.upper_bound(last), tasks_.end());
    }
    std::erase_if(batch, [&selection](const auto& task) { return !selection.Matches(*task); });
  }
  return batch;
}

absl::StatusOr<std::int64_t> LocalBackend::ApplyToAll(BulkAction action,
                                                      const TaskSelection& selection,
                                                      bool count_only) {
  const bool cancels = action == BulkAction::kCancel;
  const TaskListing listing = {selection, /*newest_first=*/cancels};
  const std::uint64_t newest = last_number_;
  std::uint64_t last = cancels ? newest + 1 : 0;
  std::int64_t count = 0;
  for (auto batch = FindNext(listing, last); !batch.empty(); batch = FindNext(listing, last)) {
    for (const std::shared_ptr<LocalTask>& task : batch) {
      if (task->number() > newest) return count;
      if (cancels ? IsFinal(task->state()) : task->state() != TaskState::kScheduled) continue;
      if (count_only || (cancels ? task->Stop(StopCause::kCancelled) : task->Wake())) ++count;
    }
  }
  return count;
}

absl::StatusOr<Tasks> LocalBackend::List(const TaskListing& listing, const std::string& after) {
  static const RE2 kId("[0-9a-f]{16}-[0-9]{1,20}");
  const std::uint64_t start = listing.newest_first ? last_number_ + 1 : 0;
  std::optional<std::uint64_t> last = after.empty() ? start : NumberOf(after);
  if (!last) {
    const bool is_foreign = RE2::FullMatch(after, kId) && !after.starts_with(instance_);
    return absl::Status(
        is_foreign ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kInvalidArgument,
        absl::StrCat("page_token ", Quoted(after), " did not come from this process"));
  }
  const std::vector<std::shared_ptr<LocalTask>> found = FindNext(listing, *last);
  return Tasks(found.begin(), found.end());
}

}  // namespace threadmill::service
