#include "service/cli/work/ledger.h"

#include <algorithm>

namespace threadmill::service::work {
namespace {

constexpr int kPrefetch = 256;
// Of one message. A heartbeat waits for the message before it, so a larger one needs a faster link.
constexpr std::int64_t kRequestSize = kMiB;

void AddPayload(AssignedAttempt& attempt, std::string bytes) {
  const absl::Status added = attempt.AddPayload(std::move(bytes));
  if (!added.ok()) attempt.End(StartFailed(added).failure);
}

}  // namespace

void Ledger::Open(Code code, int slots, std::function<void()> wake) {
  const Lock lock(mutex_);
  if (!code_ || *code_ != code) code_ = std::make_shared<const Code>(std::move(code));
  slots_ = slots;
  wake_ = std::move(wake);
  context_.on_news();
}

void Ledger::Close() {
  const Lock lock(mutex_);
  slots_ = 0;
  wake_ = nullptr;
  ReturnWaiting();
}

void Ledger::ReturnWaiting() {
  for (const Entry& entry : std::exchange(waiting_, {})) entry->Return();
  context_.on_news();
}

bool Ledger::CanStart(const AssignedAttempt& attempt) const {
  return attempt.has_whole_payload() && !running_.contains(attempt.assignment().task_id());
}

std::vector<const Attempt*> Ledger::Take(bool as_batch) {
  const Lock lock(mutex_);
  std::vector<const Attempt*> taken;
  if (std::ssize(running_) >= slot_count()) return taken;
  for (auto first = waiting_.begin(); first != waiting_.end() && taken.empty();) {
    const std::uint64_t batch = as_batch ? (*first)->assignment().batch() : 0;
    const auto end = std::find_if(std::next(first), waiting_.end(), [batch](const Entry& entry) {
      return batch == 0 || entry->assignment().batch() != batch;
    });
    bool can_start = true;
    for (auto each = first; each != end; ++each) can_start &= CanStart(**each);
    for (; can_start && first != end; first = waiting_.erase(first)) {
      (*first)->Start();
      taken.push_back(&(*first)->attempt());
      running_[taken.back()->task_id] = *first;
    }
    first = end;
  }
  return taken;
}

bool Ledger::IsInBatch(const Attempt& attempt) const {
  const Lock lock(mutex_);
  return running_.at(attempt.task_id)->assignment().batch() > 0;
}

void Ledger::Finish(const Attempt& attempt, AttemptResult result, bool has_neighbours) {
  if (result.fork && (attempt.output.size() > 0 || !result.output.empty())) {
    result.failure = ForkAfterOutput();
  } else if (result.fork) {
    result.output = *std::move(result.fork);
    const Lock lock(mutex_);
    running_.at(attempt.task_id)->MarkAsFork();
  }
  if (!result.failure && !result.output.empty())
    result.failure = attempt.WriteLast(std::move(result.output));
  const Lock lock(mutex_);
  const Entry entry = std::move(running_.extract(attempt.task_id).mapped());
  result.is_unserved ? entry->Return() : entry->End(std::move(result.failure), has_neighbours);
  if (wake_ && !waiting_.empty()) wake_();
  context_.on_news();
}

std::shared_ptr<const Code> Ledger::code() const {
  const Lock lock(mutex_);
  return code_;
}

v1::Slots Ledger::TakeSlots() {
  v1::Slots slots;
  slots.set_count(sent_slots_ = slot_count());
  slots.set_prefetch(kPrefetch);
  return slots;
}

void Ledger::Describe(v1::Hello& hello) {
  const Lock lock(mutex_);
  *hello.mutable_slots() = TakeSlots();
  std::erase_if(held_, [](const auto& entry) { return entry.second->is_returned(); });
  for (const auto& [handle, entry] : held_) {
    v1::HeldAttempt& held = *hello.add_attempts();
    held.set_handle(handle);
    held.set_task_id(entry->assignment().task_id());
    held.set_stamp(entry->assignment().stamp());
  }
}

AssignedAttempt* Ledger::Find(std::uint64_t handle) const {
  const auto found = held_.find(handle);
  return found == held_.end() ? nullptr : found->second.get();
}

void Ledger::Apply(v1::WorkResponse response) {
  const Lock lock(mutex_);
  if (response.has_welcome()) Resume(response.welcome());
  for (const std::uint64_t handle : response.acknowledged()) {
    if (const auto entry = held_.extract(handle)) {
      entry.mapped()->Return();  // In case it is waiting.
      entry.mapped()->Stop();
    }
  }
  for (v1::Assignment& assignment : *response.mutable_assignments()) Add(std::move(assignment));
  for (v1::PayloadPiece& piece : *response.mutable_payloads()) {
    AssignedAttempt* const attempt = Find(piece.handle());
    if (attempt != nullptr && attempt->is_waiting())
      AddPayload(*attempt, std::move(*piece.mutable_data()));
  }
  for (const std::uint64_t handle : response.cancelled()) {
    if (AssignedAttempt* attempt = Find(handle))
      attempt->is_waiting() ? attempt->Return() : attempt->Stop();
  }
  for (const std::uint64_t handle : response.recalled()) {
    if (AssignedAttempt* attempt = Find(handle); attempt != nullptr && attempt->is_waiting())
      attempt->Return();
  }
  waiting_.remove_if([](const Entry& entry) { return !entry->is_waiting(); });
  if (wake_ && !waiting_.empty()) wake_();
}

void Ledger::Resume(const v1::Welcome& welcome) {
  std::map<std::uint64_t, Entry> unwanted = held_;
  for (const v1::KeptAttempt& kept : welcome.kept()) {
    if (const auto entry = unwanted.extract(kept.handle())) entry.mapped()->Resume(kept);
  }
  for (const auto& [handle, entry] : unwanted) entry->Abandon();
}

void Ledger::Add(v1::Assignment assignment) {
  std::string first_bytes = std::move(*assignment.mutable_payload());
  const std::uint64_t handle = assignment.handle();
  const Entry entry = std::make_shared<AssignedAttempt>(std::move(assignment), context_);
  held_[handle] = entry;
  if (slot_count() == 0) return entry->Return();
  AddPayload(*entry, std::move(first_bytes));
  waiting_.push_back(entry);
}

std::optional<v1::WorkRequest> Ledger::TakeRequest(bool is_quiet_allowed) {
  using News = AssignedAttempt::News;
  const Lock lock(mutex_);
  std::vector<AssignedAttempt*> reporters;
  bool is_due = is_quiet_allowed && sent_slots_ != slot_count();
  for (const auto& [handle, entry] : held_) {
    const News news = entry->CheckNews();
    if (news != News::kNone) reporters.push_back(entry.get());
    is_due |= news >= (is_quiet_allowed ? News::kLogOrProgress : News::kOutputOrEnd);
  }
  if (!is_due) return std::nullopt;

  v1::WorkRequest request;
  if (sent_slots_ != slot_count()) *request.mutable_slots() = TakeSlots();
  std::int64_t room = kRequestSize;
  for (std::int64_t left = std::ssize(reporters); AssignedAttempt * attempt : reporters) {
    if (room <= 0) break;
    // An equal share, so that a long output does not hold up the other attempts' ends.
    const std::int64_t share = std::min(room, std::max(room / left--, 64 * kKiB));
    const v1::Report& report = *request.add_reports() = attempt->TakeReport(share);
    room -= static_cast<std::int64_t>(report.ByteSizeLong());
    if (attempt->is_returned()) held_.erase(report.handle());
  }
  return request;
}

bool Ledger::Disconnect() {
  const Lock lock(mutex_);
  ReturnWaiting();
  return std::ranges::any_of(held_, [](const auto& entry) { return entry.second->is_returned(); });
}

void Ledger::Drain() {
  const Lock lock(mutex_);
  is_draining_ = true;
  ReturnWaiting();
}

void Ledger::Abort() {
  Drain();
  const Lock lock(mutex_);
  for (const auto& [id, entry] : running_) {
    entry->End(Failure{FailureReason::kWorkerDied, "the worker was killed by a second signal"});
    entry->Stop();
  }
  context_.on_news();
}

bool Ledger::is_running() const {
  const Lock lock(mutex_);
  return !running_.empty();
}

bool Ledger::holds_attempts() const {
  const Lock lock(mutex_);
  return std::ranges::any_of(held_, [](const auto& entry) { return !entry.second->is_returned(); });
}

}  // namespace threadmill::service::work
