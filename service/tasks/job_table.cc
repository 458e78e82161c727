#include "service/tasks/job_table.h"

#include <random>
#include <utility>

#include <re2/re2.h>

#include "absl/strings/numbers.h"
#include "service/base/status.h"
#include "service/base/text.h"
#include "service/base/units.h"

namespace threadmill::service {
namespace {

// How many jobs a scan takes at a time, so that it never holds up tasks for long.
constexpr std::size_t kScanBatch = 256;
// Results that are too old go at the next look-up, or else this much later at most.
constexpr std::chrono::seconds kSweepSlack(1);

std::string RandomName() {
  std::random_device random;
  return absl::StrCat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8));
}

}  // namespace

JobTable::JobTable(TimerQueue& timers) : timers_(timers), instance_(RandomName()) {}

std::string JobTable::IdOf(std::uint64_t number) const {
  return absl::StrCat(instance_, "-", number);
}

bool JobTable::IsForeign(const std::string& id) const {
  static const RE2 kId("[0-9a-f]{16}-[0-9]{1,20}");
  return RE2::FullMatch(id, kId) && !id.starts_with(instance_);
}

std::optional<std::uint64_t> JobTable::NumberOf(const std::string& id) const {
  std::uint64_t number = 0;
  if (!absl::SimpleAtoi(id.substr(id.find('-') + 1), &number) || id != IdOf(number)) return {};
  return number <= last_number_ ? std::optional(number) : std::nullopt;
}

absl::StatusOr<std::shared_ptr<Job>> JobTable::FindRepeat(const std::string& request_id,
                                                          std::size_t fingerprint) {
  const Lock lock(mutex_);
  Evict(Clock::now());
  return Repeat(request_id, fingerprint);
}

absl::StatusOr<std::shared_ptr<Job>> JobTable::Repeat(const std::string& request_id,
                                                      std::size_t fingerprint) {
  const auto found = request_ids_.find(request_id);
  if (found == request_ids_.end()) return nullptr;
  if (found->second.fingerprint == fingerprint) return found->second.job;
  return RequestIdReused(request_id, found->second.job->id());
}

absl::StatusOr<std::shared_ptr<Job>> JobTable::Add(std::shared_ptr<Job> job,
                                                   std::size_t fingerprint) {
  const Lock lock(mutex_);
  if (const std::string& request_id = job->request().request_id; !request_id.empty()) {
    if (!request_ids_.try_emplace(request_id, Claim{job, fingerprint}).second) {
      return Repeat(request_id, fingerprint);
    }
  }
  const std::uint64_t number = job->number();
  jobs_.emplace_hint(jobs_.end(), number, std::move(job));
  return nullptr;
}

void JobTable::Retire(const Job& job, TaskState state) {
  const Result result = {.number = job.number(), .size = job.size(), .ended = Clock::now()};
  const Lock lock(mutex_);
  if (state == TaskState::kRefused) {
    Forget(result.number);
    return;
  }
  if (state == TaskState::kDiscarded || state == TaskState::kReturned) ReleaseRequestId(job);
  if (state == TaskState::kReturned) return;  // This may be the only copy of the request.
  if (result.size > retention_.size) {        // It would push out all others, and then itself.
    Forget(result.number);
    ++evictions_;
    return;
  }
  const bool delivered = job.request().wait && job.request().request_id.empty();
  (delivered ? delivered_ : undelivered_).push_back(result);
  retained_size_ += result.size;
  Evict(result.ended);
}

void JobTable::ReleaseRequestId(const Job& job) {
  if (job.request().request_id.empty()) return;
  const auto claim = request_ids_.find(job.request().request_id);
  if (claim != request_ids_.end() && claim->second.job.get() == &job) request_ids_.erase(claim);
}

void JobTable::Forget(std::uint64_t number) {
  const auto entry = jobs_.find(number);
  ReleaseRequestId(*entry->second);
  jobs_.erase(entry);
}

void JobTable::Evict(Deadline now) {
  Deadline next = kNever;
  for (std::deque<Result>* results : {&delivered_, &undelivered_}) {
    while (!results->empty()) {
      const Result oldest = results->front();
      const Deadline expiry = After(retention_.age, oldest.ended);
      if (expiry > now && retained_size_ <= retention_.size &&
          std::ssize(delivered_) + std::ssize(undelivered_) <= retention_.count) {
        next = std::min(next, expiry);
        break;
      }
      results->pop_front();
      retained_size_ -= oldest.size;
      Forget(oldest.number);
      ++evictions_;
    }
  }
  if (sweep_ || next == kNever) return;
  sweep_ = timers_.Schedule(After(kSweepSlack, next), [this] {
    const Lock lock(mutex_);
    sweep_.reset();
    Evict(Clock::now());
  });
}

void JobTable::SetRetention(const Retention& retention) {
  const Lock lock(mutex_);
  retention_ = retention;
  if (sweep_ && timers_.Cancel(*sweep_)) sweep_.reset();
  Evict(Clock::now());
}

absl::StatusOr<std::shared_ptr<Job>> JobTable::Find(const std::string& id) {
  if (id.empty()) return Invalid("id is empty; give the id that Submit returned");
  const std::optional<std::uint64_t> number = NumberOf(id);
  if (!number) {
    return Refuse(Reason::kUnknownTask, "no task ", Quoted(id), " was accepted by this process (",
                  instance_,
                  "); another replica, or one that has since restarted, may have had it");
  }
  const Lock lock(mutex_);
  Evict(Clock::now());
  const auto found = jobs_.find(*number);
  if (found != jobs_.end() && found->second->admitted()) return found->second;
  return Refuse(Reason::kUnknownTask, "task ", id, " is not retained; results are kept for ",
                FormatDuration(retention_.age), ", up to a count of ", retention_.count,
                " and a size of ", retention_.size, " bytes");
}

absl::Status JobTable::Scan(const std::string& page_token,
                            const std::function<bool(const Job&)>& visit) {
  const std::optional<std::uint64_t> start = page_token.empty() ? 0 : NumberOf(page_token);
  if (!start) return Invalid("page_token ", Quoted(page_token), " did not come from this process");
  for (std::uint64_t after = *start;;) {
    Jobs batch;
    {
      const Lock lock(mutex_);
      Evict(Clock::now());
      auto next = jobs_.upper_bound(after);
      for (; next != jobs_.end() && batch.size() < kScanBatch; ++next)
        batch.push_back(next->second);
    }
    for (const std::shared_ptr<Job>& job : batch) {
      if (job->admitted() && !visit(*job)) return absl::OkStatus();
    }
    if (batch.size() < kScanBatch) return absl::OkStatus();
    after = batch.back()->number();
  }
}

}  // namespace threadmill::service
