// Which results a `LocalBackend` keeps, and for how long.
#include <algorithm>
#include <utility>

#include "service/backends/local/local_backend.h"
#include "service/base/prefetch.h"

namespace threadmill::service {
namespace {

// Results that are too old are evicted this much later at most, so that many go at once.
constexpr std::chrono::seconds kSweepSlack(1);
// Each result that is in the spool holds a descriptor.
constexpr std::size_t kMostSpooledResults = 256;
// As many as a stream may have under way.
constexpr std::size_t kMostUnfreed = 4096;

}  // namespace

bool LocalBackend::IsTooOld(const Entry& entry) const {
  if (entry.retained_since == kNever) return false;
  const TaskState state = entry.task->state();  // It becomes final just after it is retained.
  const Duration age = state > TaskState::kSucceeded ? retention_.failed_age : retention_.age;
  return IsFinal(state) && After(age, entry.retained_since) <= clock_.Now();
}

void LocalBackend::Retire(const LocalTask& task, TaskState state, absl::Time end_time) {
  const Request& request = task.request();
  const std::int64_t size = task.size() + (task.has_request() ? request.size() : 0);
  const std::int64_t size_on_disk = request.streamed ? task.size_on_disk() : 0;
  const Result result = {.number = task.number(),
                         .size = size,
                         .ended = clock_.Now(),
                         .is_small = size <= kKiB && size_on_disk == 0};
  const Lock lock(mutex_);
  if (state == TaskState::kRefused || state == TaskState::kDiscarded ||
      state == TaskState::kReturned)
    ReleaseRequestId(task);
  if (state == TaskState::kRefused) Forget(result.number);
  // A returned task may be the only copy of its request.
  if (state == TaskState::kRefused || state == TaskState::kReturned) return;
  if (const auto found =
          request.request_id.empty() ? request_ids_.end() : request_ids_.find(request.request_id);
      found != request_ids_.end() && found->second.number == result.number) {
    found->second.ended = result.ended;
    found->second.remains = {request.handler, &task.pool_name(), state, task.create_time(),
                             end_time};
  }
  if (result.size > retention_.size) {  // `EvictionOrder::kTooLarge`.
    Forget(result.number);
    ++evictions_;
    return Evict(result.ended);
  }
  const bool delivered = EvictionOrderOf(request) == EvictionOrder::kDelivered;
  Results& results = state != TaskState::kSucceeded ? unsuccessful_
                     : delivered                    ? delivered_
                                                    : undelivered_;
  results.queue.push_back(result);
  results.size += result.size;
  tasks_.at(result.number).retained_since = result.ended;
  if (size_on_disk > 0) RetainInSpool(result.number, size_on_disk);
  Evict(result.ended);
}

void LocalBackend::RetainInSpool(std::uint64_t number, std::int64_t size) {
  spooled_.emplace(number, size);
  spooled_size_ += size;
  while (spooled_.size() > kMostSpooledResults || spooled_size_ > spool().limit()) {
    auto oldest = spooled_.begin();
    // The new result goes last, even if its task was submitted first.
    if (oldest->first == number && spooled_.size() > 1) ++oldest;
    Forget(oldest->first);
    ++evictions_;
  }
}

void LocalBackend::ReleaseRequestId(const LocalTask& task) {
  if (task.request().request_id.empty()) return;
  const auto found = request_ids_.find(task.request().request_id);
  if (found != request_ids_.end() && found->second.number == task.number())
    request_ids_.erase(found);
}

std::shared_ptr<LocalTask> LocalBackend::Forget(std::uint64_t number) {
  const auto entry = tasks_.find(number);
  if (entry == tasks_.end()) return nullptr;
  std::shared_ptr<LocalTask> task = std::move(entry->second.task);
  const auto holder =
      request_ids_.empty() ? request_ids_.end() : request_ids_.find(task->request().request_id);
  if (holder != request_ids_.end() && holder->second.number == number) {
    if (retention_.request_id_age > Duration()) {
      evicted_.emplace_back(number, holder->first);
    } else {
      request_ids_.erase(holder);
    }
  }
  tasks_.erase(entry);
  if (const auto spooled = spooled_.extract(number)) spooled_size_ -= spooled.mapped();
  return task;
}

std::int64_t LocalBackend::spooled_size() const {
  const Lock lock(mutex_);
  return spooled_size_;
}

bool LocalBackend::EvictFromSpool() {
  std::shared_ptr<LocalTask> evicted;  // Destroyed after the unlock.
  const Lock lock(mutex_);
  if (spooled_.empty()) return false;
  evicted = Forget(spooled_.begin()->first);
  ++evictions_;
  return true;
}

bool LocalBackend::IsPastLimits(const Results& results) const {
  const std::int64_t failures = std::ssize(unsuccessful_.queue);
  if (&results == &unsuccessful_)
    return failures > retention_.count || results.size > retention_.size;
  return std::ssize(delivered_.queue) + std::ssize(undelivered_.queue) >
             Retention::LeftForSuccesses(retention_.count, failures) ||
         delivered_.size + undelivered_.size >
             Retention::LeftForSuccesses(retention_.size, unsuccessful_.size);
}

void LocalBackend::Evict(Deadline now) {
  Deadline next = kNever;
  for (Results* results : {&unsuccessful_, &delivered_, &undelivered_}) {
    const Duration age = results == &unsuccessful_ ? retention_.failed_age : retention_.age;
    while (!results->queue.empty()) {
      const Result oldest = results->queue.front();
      const Deadline expiry = After(age, oldest.ended);
      if (expiry > now && !IsPastLimits(*results)) {
        next = std::min(next, expiry);
        break;
      }
      results->queue.pop_front();
      results->size -= oldest.size;
      std::shared_ptr<LocalTask> task = Forget(oldest.number);
      if (!task) continue;
      ++evictions_;
      if (oldest.is_small && unfreed_.size() < kMostUnfreed) unfreed_.push_back(std::move(task));
    }
  }
  next = std::min(next, DropRequestIds(now));
  if (next >= sweep_due_) return;
  if (sweep_) clock_.Cancel(*sweep_);
  sweep_due_ = next;
  sweep_ = clock_.Schedule(After(kSweepSlack, next), [weak = weak_from_this()] {
    const std::shared_ptr<LocalBackend> backend = weak.lock();
    if (!backend) return;
    const Lock lock(backend->mutex_);
    backend->ResetSweep();
  });
}

Deadline LocalBackend::DropRequestIds(Deadline now) {
  for (; !evicted_.empty(); evicted_.pop_front()) {
    const auto found = request_ids_.find(evicted_.front().second);
    if (found == request_ids_.end() || found->second.number != evicted_.front().first) continue;
    const Deadline expiry = After(retention_.request_id_age, found->second.ended);
    if (expiry > now && std::ssize(evicted_) <= retention_.request_id_count) return expiry;
    request_ids_.erase(found);
  }
  return kNever;
}

void LocalBackend::ResetSweep() {
  if (sweep_) clock_.Cancel(*std::exchange(sweep_, std::nullopt));
  sweep_due_ = kNever;
  Evict(clock_.Now());
  unfreed_.clear();
}

std::shared_ptr<LocalTask> LocalBackend::TakeUnfreed() {
  if (unfreed_.empty()) return nullptr;
  std::shared_ptr<LocalTask> task = std::move(unfreed_.front());
  unfreed_.pop_front();
  if (unfreed_.size() > 1) PrefetchObject(unfreed_[1].get());
  return task;
}

}  // namespace threadmill::service
