#include "service/backends/local/task_table.h"

#include <algorithm>
#include <iterator>
#include <span>

#include <re2/re2.h>

#include "absl/strings/numbers.h"
#include "service/backends/local/stored_result.h"
#include "service/base/prefetch.h"
#include "service/base/text.h"

namespace threadmill::service {
namespace {

// How many tasks a listing looks at under the lock, so that it never holds up others for long.
constexpr int kScanBatch = 256;
// Results that are too old are evicted this much later at most, so that many go at once.
constexpr std::chrono::seconds kSweepSlack(1);
// Each result that is in the spool holds a descriptor.
constexpr std::int64_t kMostSpooledResults = 256;
// As many as a stream may have under way.
constexpr std::size_t kMostUnfreed = 4096;

// A stored task may have ended before the machine started, where `Deadline` is negative.
Deadline ExpiryOf(Duration age, Deadline ended) {
  if (ended >= Deadline() || age == kForever) return After(age, std::max(ended, Deadline()));
  return ended + age;
}

// `wanted` and `parent` are the low bits of task numbers, or 0 for none.
bool MayHaveSelectedParent(const TaskSelection& selection, std::uint32_t wanted,
                           std::uint32_t parent) {
  return (wanted == 0 && !selection.lacks_parent) || parent == wanted;
}

// One that retention has removed meanwhile is no error.
absl::Status LoadForListing(const std::vector<StoredResult*>& results) {
  for (StoredResult* const result : results) {
    absl::Status loaded = result->Load(/*with_output=*/false);
    if (!loaded.ok() && !absl::IsNotFound(loaded)) return loaded;
  }
  return absl::OkStatus();
}

}  // namespace

void TaskTable::RestoreTask(std::shared_ptr<LocalTask> task, const journal::Summary& row) {
  const Lock lock(mutex_);
  RestoreRequestId(row);
  tasks_.emplace_hint(tasks_.end(), row.number, Entry{std::move(task), &OwnerNamed(row.client)});
}

void TaskTable::RestoreResult(const journal::Summary& row, const std::string& lasting_pool_name) {
  const Deadline ended =
      clock_.Now() -
      absl::ToChronoNanoseconds(std::max(clock_.WallTime() - *row.end_time, absl::ZeroDuration()));
  const Lock lock(mutex_);
  if (Original* const original = RestoreRequestId(row)) {
    original->ended = ended;
    original->remains = {row.handler, &lasting_pool_name, row.state, row.create_time,
                         *row.end_time};
  }
  Owner& owner = OwnerNamed(row.client);
  if (row.is_evicted) return owner.evicted.push_back({row.number, row.request_id, true});
  RetainStored({row.number, row.size, ended, false},
               {nullptr, &owner, kNever, row.state, row.has_files()}, row.request_id,
               row.lineage ? *row.lineage : Lineage());
}

TaskTable::Original* TaskTable::RestoreRequestId(const journal::Summary& row) {
  if (row.request_id.empty() || row.state == TaskState::kDiscarded ||
      row.state == TaskState::kReturned)
    return nullptr;
  Original& original = OwnerNamed(row.client).request_ids[row.request_id];
  if (original.number > row.number) return nullptr;
  original = {row.number, row.fingerprint};
  return &original;
}

void TaskTable::UseJournal(journal::Journal& journal,
                           const std::map<std::string, std::uint64_t>& first_numbers) {
  for (const auto& [instance, number] : first_numbers) instances_[number] = instance;
  last_number_ = journal.last_number();
  first_number_ = last_number_ + 1;
  reader_ = journal.reader();
  const Lock lock(mutex_);
  journal_ = &journal;
}

std::string TaskTable::IdOf(std::uint64_t number) const {
  if (number < first_number_) {
    const auto next = instances_.upper_bound(number);
    if (next != instances_.begin()) return absl::StrCat(std::prev(next)->second, "-", number);
  }
  return absl::StrCat(instance_, "-", number);
}

void TaskTable::SetRetention(const Retention& retention, const Shares& shares) {
  const Lock lock(mutex_);
  retention_ = retention;
  shares_ = shares;
  for (auto& [name, owner] : owners_) owner.retention = ShareOf(retention, shares, name);
  ResetSweep();
}

TaskTable::Owner& TaskTable::OwnerNamed(const std::string& client) {
  if (const auto found = owners_.find(client); found != owners_.end()) return found->second;
  return owners_.emplace(client, Owner{client, ShareOf(retention_, shares_, client)}).first->second;
}

bool TaskTable::MayRetain(std::int64_t size, const std::string& client) {
  const Lock lock(mutex_);
  return size <= OwnerNamed(client).retention.size;
}

std::optional<std::uint64_t> TaskTable::NumberOf(const std::string& id) const {
  std::uint64_t number = 0;
  if (!absl::SimpleAtoi(id.substr(id.find('-') + 1), &number) || id != IdOf(number)) return {};
  return number <= last_number_ ? std::optional(number) : std::nullopt;
}

bool TaskTable::IsTooOld(const Entry& entry) const {
  if (entry.retained_since == kNever) return false;
  const TaskState state = entry.state();  // It becomes final just after it is retained.
  const Duration age = state > TaskState::kSucceeded ? retention_.failed_age : retention_.age;
  return IsFinal(state) && ExpiryOf(age, entry.retained_since) <= clock_.Now();
}

bool TaskTable::IsShown(const Entry& entry) const {
  return (!entry.task || entry.task->admitted()) && !IsTooOld(entry);
}

std::shared_ptr<NumberedTask> TaskTable::HandleOf(std::uint64_t number, const Entry& entry) const {
  if (entry.task) return entry.task;
  return std::make_shared<StoredResult>(number, IdOf(number), entry.stored_state, reader_);
}

absl::StatusOr<TaskRef> TaskTable::FindOriginal(const Owner& owner, const std::string& request_id,
                                                const std::string& fingerprint) const {
  const auto found = owner.request_ids.find(request_id);
  if (found == owner.request_ids.end()) return nullptr;
  const Original& original = found->second;
  const auto entry = tasks_.find(original.number);
  const bool is_retained = entry != tasks_.end() && !IsTooOld(entry->second);
  if (!is_retained && ExpiryOf(retention_.request_id_age, original.ended) <= clock_.Now())
    return nullptr;
  if (original.fingerprint != fingerprint)
    return RequestIdReused(request_id, IdOf(original.number));
  if (is_retained) return HandleOf(original.number, entry->second);
  return std::make_shared<EvictedTask>(IdOf(original.number), request_id, owner.name,
                                       original.remains);
}

absl::StatusOr<TaskRef> TaskTable::FindRepeat(const Request& request,
                                              const absl::Status& otherwise) {
  if (const Lock lock(mutex_);
      !OwnerNamed(request.client()).request_ids.contains(request.request_id))
    return otherwise;
  const std::string fingerprint = Fingerprint(request, QuickDigest);
  const Lock lock(mutex_);
  ASSIGN_OR_RETURN(TaskRef original,
                   FindOriginal(OwnerNamed(request.client()), request.request_id, fingerprint));
  if (original) return original;
  return otherwise;
}

absl::StatusOr<TaskRef> TaskTable::Add(std::shared_ptr<LocalTask> task) {
  const std::string& request_id = task->request().request_id;
  const std::uint64_t number = task->number();
  std::string fingerprint = request_id.empty() ? "" : Fingerprint(task->request(), QuickDigest);
  std::shared_ptr<LocalTask> evicted;  // Destroyed after the unlock.
  const Lock lock(mutex_);
  if (!unfreed_.empty()) {
    evicted = std::move(unfreed_.front());
    unfreed_.pop_front();
    if (unfreed_.size() > 1) PrefetchObject(unfreed_[1].get());
  }
  Owner& owner = OwnerNamed(task->request().client());
  if (!request_id.empty()) {
    ASSIGN_OR_RETURN(TaskRef original, FindOriginal(owner, request_id, fingerprint));
    if (original) return original;
    owner.request_ids[request_id] = {number, std::move(fingerprint)};
  }
  tasks_.emplace_hint(tasks_.end(), number, Entry{std::move(task), &owner});
  return nullptr;
}

absl::StatusOr<std::shared_ptr<NumberedTask>> TaskTable::Find(const std::string& id,
                                                              const std::string& caller) const {
  if (id.empty()) return Invalid("id is empty; give the id that Submit returned");
  const std::optional<std::uint64_t> number = NumberOf(id);
  if (!number && reader_) {
    return Refuse(Reason::kUnknownTask, "no task ", Quoted(id), " is in this server's data_dir; ",
                  "retention may have dropped it, or another replica may have had it");
  }
  if (!number) {
    return Refuse(Reason::kUnknownTask, "no task ", Quoted(id), " was accepted by this process (",
                  instance_,
                  "); another replica, or one that has since restarted, may have had it");
  }
  const Lock lock(mutex_);
  const auto found = tasks_.find(*number);
  if (found != tasks_.end() && IsShown(found->second) && MaySee(caller, found->second.owner->name))
    return HandleOf(*number, found->second);
  return Refuse(Reason::kUnknownTask, "task ", id, " is not retained; results are kept for ",
                FormatDuration(retention_.age), ", up to a count of ", retention_.count,
                " and a size of ", retention_.size, " bytes",
                reader_ ? absl::StrCat(" in memory or ", retention_.disk_size, " on disk") : "");
}

absl::StatusOr<TaskTable::Batch> TaskTable::FindNext(const TaskListing& listing,
                                                     std::uint64_t& last) const {
  Batch batch;
  std::vector<StoredResult*> unloaded;
  const TaskSelection& selection = listing.selection;
  const auto parent = static_cast<std::uint32_t>(Lineage::NumberInTaskId(selection.parent_id));
  // Returns whether it has come to the end.
  const auto take = [&](auto next, const auto& end) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    for (int seen = 0; next != end && seen < kScanBatch; ++next, ++seen) {
      const Entry& entry = next->second;
      last = next->first;
      if (!selection.states.empty() && !selection.states.contains(entry.state())) continue;
      if (!entry.task && !MayHaveSelectedParent(selection, parent, entry.parent)) continue;
      if (!IsShown(entry) || !MaySee(selection.client, entry.owner->name) ||
          (!selection.ids.empty() && !selection.ids.contains(IdOf(last))))
        continue;
      batch.push_back(HandleOf(last, entry));
      if (!entry.task) unloaded.push_back(static_cast<StoredResult*>(batch.back().get()));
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
    RETURN_IF_ERROR(LoadForListing(std::exchange(unloaded, {})));
    std::erase_if(batch, [&selection](const auto& task) {
      return absl::IsNotFound(task->refusal()) || !selection.Matches(*task);
    });
  }
  return batch;
}

absl::Status TaskTable::ForEach(TaskListing listing, TaskState lowest, TaskState highest,
                                const std::function<void(NumberedTask&)>& visit) const {
  const std::set<TaskState> wanted = std::exchange(listing.selection.states, {});
  for (const auto& [state, name] : kTaskStates) {
    if (state >= lowest && state <= highest && (wanted.empty() || wanted.contains(state)))
      listing.selection.states.insert(state);
  }
  const std::uint64_t newest = last_number_;
  std::uint64_t last = listing.newest_first ? newest + 1 : 0;
  for (bool has_more = !listing.selection.states.empty(); has_more;) {
    ASSIGN_OR_RETURN(const Batch batch, FindNext(listing, last));
    for (const std::shared_ptr<NumberedTask>& task : batch) {
      if (task->number() <= newest) visit(*task);
    }
    has_more = !batch.empty() && last <= newest;
  }
  return absl::OkStatus();
}

std::vector<std::shared_ptr<LocalTask>> TaskTable::ListUnfinished() const {
  std::vector<std::shared_ptr<LocalTask>> unfinished;
  const Lock lock(mutex_);
  for (const auto& [number, entry] : tasks_) {
    if (!IsFinal(entry.state())) unfinished.push_back(entry.task);
  }
  return unfinished;
}

absl::StatusOr<Tasks> TaskTable::List(const TaskListing& listing, const std::string& after) const {
  static const RE2 kId("[0-9a-f]{16}-[0-9]{1,20}");
  const std::uint64_t start = listing.newest_first ? last_number_ + 1 : 0;
  std::optional<std::uint64_t> last = after.empty() ? start : NumberOf(after);
  if (!last) {
    const bool is_foreign = RE2::FullMatch(after, kId) && !after.starts_with(instance_);
    return absl::Status(
        is_foreign ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kInvalidArgument,
        absl::StrCat("page_token ", Quoted(after), " did not come from this process"));
  }
  ASSIGN_OR_RETURN(const Batch found, FindNext(listing, *last));
  return Tasks(found.begin(), found.end());
}

TaskTable::Original* TaskTable::RecordOf(Owner& owner, const std::string& request_id,
                                         std::uint64_t number) {
  // The table is tested first: reading the id of an old task is a cache miss under the lock.
  if (owner.request_ids.empty() || request_id.empty()) return nullptr;
  const auto found = owner.request_ids.find(request_id);
  return found != owner.request_ids.end() && found->second.number == number ? &found->second
                                                                            : nullptr;
}

void TaskTable::Retire(const LocalTask& task, TaskState state, absl::Time end_time) {
  const Request& request = task.request();
  const std::int64_t size = task.size() + (task.has_request() ? request.size() : 0);
  const std::int64_t size_on_disk = (request.streamed ? task.size_on_disk() : 0) +
                                    (request.payload_file ? request.payload_file->file->size() : 0);
  const Result result = {.number = task.number(),
                         .size = size,
                         .ended = clock_.Now(),
                         .is_small = size <= kKiB && size_on_disk == 0,
                         .order = state == TaskState::kSucceeded ? EvictionOrderOf(request)
                                                                 : EvictionOrder::kUnsuccessful};
  const Lock lock(mutex_);
  NoteEnd(task, state, end_time, result.ended);
  if (state == TaskState::kRefused) Forget(result.number);
  // A returned task may be the only copy of its request.
  if (state == TaskState::kRefused || state == TaskState::kReturned) return;
  Owner& owner = OwnerNamed(request.client());
  if (Retain(owner, result, request.lineage()) && size_on_disk > 0)
    RetainInSpool(owner, result.number, size_on_disk);
  Evict(owner, result.ended);
}

bool TaskTable::Retain(Owner& owner, const Result& result, const Lineage& lineage) {
  if (lineage.has_parent()) {
    if (const auto siblings = pinned_.find(lineage.parent_number()); siblings != pinned_.end()) {
      siblings->second.push_back(result);
      pinned_size_ += result.size;
      return true;
    }
  }
  // `EvictionOrder::kTooLarge`. At start-up the limit is not known yet.
  if (result.is_stored && journal_ != nullptr && result.size > owner.retention.disk_size) {
    ForgetStored(result.number);
    return false;
  }
  if (!result.is_stored && result.size > owner.retention.size) {
    Forget(result.number);
    ++evictions_;
    return false;
  }
  Results& results = (result.is_stored ? owner.stored_results : owner.results)
                         .at(static_cast<std::size_t>(result.order));
  results.queue.push_back(result);
  results.size += result.size;
  tasks_.at(result.number).retained_since = result.ended;
  return true;
}

void TaskTable::PinChildren(std::uint64_t parent) {
  const Lock lock(mutex_);
  pinned_.try_emplace(parent);
}

// Their age counts from now.
void TaskTable::UnpinChildren(std::uint64_t parent, const std::string& client) {
  const Lock lock(mutex_);
  const Deadline now = clock_.Now();
  const auto children = pinned_.extract(parent);
  if (!children || children.mapped().empty()) return;
  Owner& owner = OwnerNamed(client);
  for (Result& result : children.mapped()) {
    pinned_size_ -= result.size;
    result.ended = now;
    Retain(owner, result, Lineage());
  }
  Evict(owner, now);
}

bool TaskTable::IsFullOfPinned(bool is_stored) const {
  const Lock lock(mutex_);
  return pinned_size_ > (is_stored ? retention_.disk_size : retention_.size);
}

void TaskTable::Stop(std::uint64_t number, StopCause cause) const {
  std::shared_ptr<LocalTask> task;
  if (const Lock lock(mutex_); tasks_.contains(number)) task = tasks_.at(number).task;
  if (task) task->Stop(cause);
}

void TaskTable::NoteEnd(const LocalTask& task, TaskState state, absl::Time end_time,
                        Deadline ended) {
  const Request& request = task.request();
  if (request.request_id.empty()) return;
  Owner& owner = OwnerNamed(request.client());
  Original* const original = RecordOf(owner, request.request_id, task.number());
  if (original == nullptr) return;
  original->ended = ended;
  original->remains = {request.handler, &task.pool_name(), state, task.create_time(), end_time};
  if (state == TaskState::kRefused || state == TaskState::kDiscarded ||
      state == TaskState::kReturned)
    owner.request_ids.erase(request.request_id);
}

void TaskTable::RetireStored(const LocalTask& task, TaskState state, absl::Time end_time,
                             std::int64_t size, bool has_files) {
  const Deadline now = clock_.Now();
  const Lock lock(mutex_);
  NoteEnd(task, state, end_time, now);
  Owner& owner = OwnerNamed(task.request().client());
  RetainStored({task.number(), size, now, false}, {nullptr, &owner, kNever, state, has_files},
               task.request().request_id, task.request().lineage());
  Evict(owner, now);
}

void TaskTable::RetainStored(Result result, Entry entry, const std::string& request_id,
                             const Lineage& lineage) {
  result.is_stored = true;
  result.order = entry.stored_state != TaskState::kSucceeded ? EvictionOrder::kUnsuccessful
                 : lineage.has_parent()                      ? EvictionOrder::kDelivered
                                                             : EvictionOrder::kUndelivered;
  if (lineage.has_parent()) entry.parent = static_cast<std::uint32_t>(lineage.parent_number());
  Owner& owner = *entry.owner;
  tasks_.insert_or_assign(result.number, std::move(entry));
  if (!request_id.empty()) stored_request_ids_.emplace(result.number, request_id);
  Retain(owner, result, lineage);
}

void TaskTable::ForgetStored(std::uint64_t number) {
  const auto entry = tasks_.extract(number);
  if (!entry) return;
  auto request_id = stored_request_ids_.extract(number);
  Owner& owner = *entry.mapped().owner;
  const bool keeps_id = request_id && RecordOf(owner, request_id.mapped(), number) != nullptr;
  if (keeps_id) owner.evicted.push_back({number, std::move(request_id.mapped()), true});
  using enum journal::Journal::Note;
  journal_->Add(keeps_id ? kEvicted : kDeleted, number, entry.mapped().has_files);
  ++evictions_;
}

std::int64_t TaskTable::stored_size() const {
  std::int64_t size = 0;
  const Lock lock(mutex_);
  for (const auto& [name, owner] : owners_) {
    for (const Results& results : owner.stored_results) size += results.size;
  }
  return size;
}

void TaskTable::RetainInSpool(Owner& owner, std::uint64_t number, std::int64_t size) {
  owner.spooled.emplace(number, size);
  owner.spooled_size += size;
  spooled_size_ += size;
  while (std::ssize(owner.spooled) > shares_.Part(owner.name, kMostSpooledResults) ||
         owner.spooled_size > shares_.Part(owner.name, spool_.limit())) {
    auto oldest = owner.spooled.begin();
    // The new result goes last, even if its task was submitted first.
    if (oldest->first == number && owner.spooled.size() > 1) ++oldest;
    Forget(oldest->first);
    ++evictions_;
  }
}

std::shared_ptr<LocalTask> TaskTable::Forget(std::uint64_t number) {
  const auto entry = tasks_.find(number);
  if (entry == tasks_.end()) return nullptr;
  std::shared_ptr<LocalTask> task = std::move(entry->second.task);
  Owner& owner = *entry->second.owner;
  if (const std::string& request_id = task->request().request_id;
      RecordOf(owner, request_id, number))
    owner.evicted.push_back({number, request_id, false});
  tasks_.erase(entry);
  if (const auto spooled = owner.spooled.extract(number)) {
    owner.spooled_size -= spooled.mapped();
    spooled_size_ -= spooled.mapped();
  }
  return task;
}

std::int64_t TaskTable::spooled_size() const {
  const Lock lock(mutex_);
  return spooled_size_;
}

std::int64_t TaskTable::spooled_size_of(const std::string& client) const {
  const Lock lock(mutex_);
  const auto found = owners_.find(client);
  return found == owners_.end() ? 0 : found->second.spooled_size;
}

bool TaskTable::EvictFromSpool() {
  std::shared_ptr<LocalTask> evicted;  // Destroyed after the unlock.
  const Lock lock(mutex_);
  if (spooled_size_ == 0) return false;
  const auto largest = std::ranges::max_element(
      owners_, {}, [](const auto& owner) { return owner.second.spooled_size; });
  evicted = Forget(largest->second.spooled.begin()->first);
  ++evictions_;
  return true;
}

void TaskTable::Clear() {
  const Lock lock(mutex_);
  tasks_.clear();
  journal_ = nullptr;
}

void TaskTable::Evict(Owner& owner, Deadline now) {
  Deadline next = kNever;
  const auto apply = [&](const Retention& retention,
                         AllResults& all) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    ApplyRetention(retention, [&](const Quota& quota) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
      return quota.lowest == EvictionOrder::kEvicted
                 ? DropRequestIds(owner, quota, now, next)
                 : EvictResults(all, &all == &owner.stored_results, quota, now, next);
    });
  };
  apply(owner.retention, owner.results);
  if (journal_ != nullptr) {
    Retention on_disk = owner.retention;
    on_disk.size = on_disk.disk_size;
    apply(on_disk, owner.stored_results);
  }
  if (next >= sweep_due_) return;
  clock_.Cancel(sweep_);
  sweep_due_ = next;
  sweep_ = clock_.Schedule(After(kSweepSlack, std::max(next, now)), [weak = weak_from_this()] {
    const std::shared_ptr<TaskTable> table = weak.lock();
    if (!table) return;
    const Lock lock(table->mutex_);
    table->ResetSweep();
  });
}

Budget::Amount TaskTable::EvictResults(AllResults& all, bool are_stored, const Quota& quota,
                                       Deadline now, Deadline& next) {
  const std::span<Results> covered(all.begin() + static_cast<int>(quota.lowest),
                                   all.begin() + static_cast<int>(quota.highest) + 1);
  Budget::Amount held;
  for (const Results& results : covered)
    held = {held.count + std::ssize(results.queue), held.bytes + results.size};
  for (Results& results : covered) {
    for (; !results.queue.empty(); results.queue.pop_front()) {
      const Result& oldest = results.queue.front();
      const Deadline expiry = ExpiryOf(quota.age, oldest.ended);
      if (expiry > now && held.count <= quota.most.count && held.bytes <= quota.most.bytes) {
        next = std::min(next, expiry);
        break;
      }
      results.size -= oldest.size;
      held = {held.count - 1, held.bytes - oldest.size};
      if (are_stored) {
        ForgetStored(oldest.number);
        continue;
      }
      std::shared_ptr<LocalTask> task = Forget(oldest.number);
      if (!task) continue;
      ++evictions_;
      if (oldest.is_small && unfreed_.size() < kMostUnfreed) unfreed_.push_back(std::move(task));
    }
  }
  return held;
}

Budget::Amount TaskTable::DropRequestIds(Owner& owner, const Quota& quota, Deadline now,
                                         Deadline& next) {
  for (; !owner.evicted.empty(); owner.evicted.pop_front()) {
    const auto& [number, request_id, is_stored] = owner.evicted.front();
    if (const Original* const original = RecordOf(owner, request_id, number)) {
      const Deadline expiry = ExpiryOf(quota.age, original->ended);
      if (expiry > now && std::ssize(owner.evicted) <= quota.most.count) {
        next = std::min(next, expiry);
        break;
      }
      owner.request_ids.erase(request_id);
    }
    if (is_stored && journal_ != nullptr) journal_->Add(journal::Journal::Note::kDeleted, number);
  }
  return {.count = std::ssize(owner.evicted)};
}

void TaskTable::ResetSweep() {
  clock_.Cancel(std::exchange(sweep_, {}));
  sweep_due_ = kNever;
  for (auto& [name, owner] : owners_) Evict(owner, clock_.Now());
  unfreed_.clear();
}

}  // namespace threadmill::service
