#include "service/handlers/worker/exchange.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "service/base/log.h"

namespace threadmill::service {

namespace {

// A queued task may become the next without a wake-up, as when the one ahead of it is cancelled.
constexpr std::chrono::milliseconds kQueueCheckInterval(50);

// No more requests are encoded while the worker has this much to read.
constexpr std::size_t kUnsentRequestSize = kMiB;

// A line for a task that the worker does not hold may be about an earlier one. So the task that it
// does hold is blamed only after this many reruns, or if it is the worker's first.
constexpr int kMostBlamelessReruns = 2;

std::string RequestFor(const Attempt& attempt) {
  return EncodeRequest(attempt.task_id, attempt.payload, attempt.params, attempt.traceparent);
}

}  // namespace

WorkerExchange::WorkerExchange(WorkerPool::Loan& loan, const WorkerVersion& version,
                               SlotGroup& source, UnsentAttempts& unsent)
    : loan_(loan),
      worker_(loan.worker()),
      version_(version),
      config_(version.config),
      source_(source),
      unsent_(unsent),
      sent_(loan.report().served),
      is_alone_(!unsent.alone.empty()),
      queue_(is_alone_ ? unsent.alone : unsent.together),
      limits_(queue_.front().attempt->limits),
      batch_deadline_(config_.batch_wait > Duration() && !is_alone_
                          ? version.context.clock.After(config_.batch_wait)
                          : Deadline()) {}

// It holds attempts here only after an exception.
WorkerExchange::~WorkerExchange() {
  source_.Offer(0, nullptr);
  for (const auto& [id, held] : held_) worker_.RemoveLog(held->entry.attempt->output);
}

void WorkerExchange::Run() {
  if (absl::Status idle = worker_.PrepareForRequest(!config_.needs_ids()); !idle.ok()) {
    loan_.report().fault = std::move(idle);
    return;
  }
  absl::Status fault = Converse();
  source_.Offer(0, nullptr);
  if (!fault.ok()) fault = OnFault(fault);
  loan_.report().fault = std::move(fault);
}

absl::Status WorkerExchange::Converse() {
  for (Deadline grace_end = kNever;;) {
    const Deadline next_look = SendMore();
    if (held_.empty() && (sent_ > 0 || queue_.empty())) return absl::OkStatus();
    const auto [exited, woken] = worker_.Exchange(std::min(next_look, grace_end));
    while (true) {
      ASSIGN_OR_RETURN(const auto line, worker_.NextLine(LongestReply(limits_.output_size)));
      if (!line) break;
      RETURN_IF_ERROR(OnLine(*line));
    }
    if (exited) return absl::UnavailableError("exited");
    if (woken || any_stopping_) {
      ASSIGN_OR_RETURN(grace_end, CheckStops());
    }
  }
}

// How many more attempts the worker could be sent now.
std::int64_t WorkerExchange::CountRoom() const {
  if (is_alone_ || config_.concurrency == 1) {
    if (sent_ > 0) return 0;
    if (is_alone_) return 1;
  }
  const std::int64_t room = config_.width() - std::ssize(held_);
  if (loan_.task_limit() == 0) return room;
  return std::min(room, loan_.task_limit() - loan_.served() - sent_);
}

Deadline WorkerExchange::SendMore() {
  if (config_.concurrency > 1 && sent_ > 0 && !is_retiring_) is_retiring_ = !loan_.Review();
  if (config_.width() > 1 && !is_alone_) {
    source_.Offer(is_retiring_ ? 0 : CountRoom() - std::ssize(queue_),
                  [this] { worker_.wake_up().Set(); });
    while (const Attempt* attempt = source_.Take()) queue_.push_back({attempt});
    has_room_ = !is_retiring_ && CountRoom() > std::ssize(queue_);
  }
  Deadline next = kNever;
  if (config_.batch_size > 0 && sent_ == 0) next = SendBatch();
  while (config_.batch_size == 0 && CountRoom() > 0 && !queue_.empty() &&
         worker_.unsent_size() < kUnsentRequestSize) {
    const UnsentAttempts::Entry entry = queue_.front();
    queue_.pop_front();
    if (Hold(entry, worker_.next_offset())) worker_.Send(RequestFor(*entry.attempt));
  }
  return has_room_ ? std::min(next, After(kQueueCheckInterval)) : next;
}

Deadline WorkerExchange::SendBatch() {
  const ServiceClock& clock = version_.context.clock;
  std::int64_t count = 0;
  bool is_due = clock.Now() >= batch_deadline_;
  std::int64_t bytes = 0;
  for (auto next = queue_.begin(); next != queue_.end() && count < CountRoom(); ++next, ++count) {
    const Attempt& attempt = *next->attempt;
    bytes += std::ssize(attempt.payload);
    is_due |= bytes >= limits_.payload_size || attempt.stop.stop_requested();
    if (count > 0 && bytes > limits_.payload_size) break;
  }
  if (!is_due && count < CountRoom()) return clock.BlockUntil(batch_deadline_);

  source_.Offer(0, nullptr);
  has_room_ = false;
  std::string line = R"({"batch":[)";
  for (; count > 0; --count, queue_.pop_front()) {
    if (!Hold(queue_.front(), worker_.next_offset())) continue;
    absl::StrAppend(&line, sent_ > 1 ? "," : "", RequestFor(*queue_.front().attempt));
  }
  if (sent_ == 0) return Deadline();
  worker_.Send(line += "]}");
  version_.context.workers->batch_sizes.Observe(static_cast<double>(sent_));
  return kNever;
}

bool WorkerExchange::Hold(UnsentAttempts::Entry entry, std::uint64_t offset) {
  const Attempt& attempt = *entry.attempt;
  // A durable task whose lease was lost can come back while the worker still has it.
  if (attempt.stop.stop_requested() || held_.contains(attempt.task_id)) {
    source_.Finish(attempt, attempt.stop.stop_requested()
                                ? Stopped()
                                : StartFailed(absl::UnavailableError(
                                      "the worker still holds an earlier attempt at this task")));
    return false;
  }
  held_[attempt.task_id] = std::make_unique<Held>(entry, offset, worker_.wake_up());
  worker_.AddLog(attempt.output);
  attempt.on_start();
  ++sent_;
  return true;
}

std::unique_ptr<WorkerExchange::Held> WorkerExchange::Release(const std::string& id) {
  std::unique_ptr<Held> held = std::move(held_.extract(id).mapped());
  worker_.RemoveLog(held->entry.attempt->output);
  return held;
}

absl::Status WorkerExchange::OnLine(std::string_view text) {
  ASSIGN_OR_RETURN(WorkerLine line, ParseLine(text));
  if (!config_.needs_ids()) {
    RETURN_IF_ERROR(line.fault);
    if (line.is_final && worker_.unsent_size() > 0 && !any_stopping_) {
      return Invalid("replied before it had read the whole request");
    }
    if (line.is_final) RETURN_IF_ERROR(worker_.CheckNothingFollows());
  } else if (line.id.empty()) {
    return Invalid("sent a line without its task's id: ", Quoted(text));
  }
  const auto found = config_.needs_ids() ? held_.find(line.id) : held_.begin();
  if (found == held_.end()) return OnStrayLine(line, text);

  Held& held = *found->second;
  const Attempt& attempt = *held.entry.attempt;
  if (!line.fault.ok()) line.result = Failed(Explain(line.fault, {}));
  if (line.is_final) {
    WorkerPool::Loan::Report& report = loan_.report();
    if (!report.asks_to_retire) report.has_failed = line.result.failure.has_value();
    report.has_succeeded |= !line.result.failure;
    report.asks_to_retire |= line.retires;
    const std::optional<Failure> failure = Release(attempt.task_id)->failure;
    source_.Finish(attempt, failure ? Failed(*failure) : std::move(line.result));
    return absl::OkStatus();
  }
  if (line.log) attempt.output.AppendLog(*line.log);
  if (line.progress) attempt.output.SetProgress(*std::move(line.progress));
  if (held.grace.begun()) return absl::OkStatus();
  if (line.chunk && line.fault.ok()) line.result.failure = attempt.Write(*line.chunk);
  if (line.result.failure) FailEarly(held, *line.result.failure);
  return absl::OkStatus();
}

absl::Status WorkerExchange::OnStrayLine(const WorkerLine& line, std::string_view text) {
  const std::string what = "sent a line for a task that it does not hold: " + Quoted(text);
  if (line.is_final || line.chunk) return absl::NotFoundError(what);
  if (worker_.NoteStrayLine()) {
    Log(Level::kWarning, "ignoring a worker's late lines",
        {{"handler", version_.context.name}, {"error", "the worker " + what}});
  }
  return absl::OkStatus();
}

void WorkerExchange::FailEarly(Held& held, Failure failure) {
  held.failure = std::move(failure);
  held.grace.Force();
  any_stopping_ = true;
  SendCancel(held);
}

void WorkerExchange::SendCancel(const Held& held) {
  if (!worker_.handshake().wants_cancels) return;
  worker_.Send(absl::StrCat(R"({"cancel":")", held.entry.attempt->task_id, R"("})"));
}

absl::StatusOr<Deadline> WorkerExchange::CheckStops() {
  Deadline first_end = kNever;
  for (const auto& [id, held] : held_) {
    if (held->grace.Begin()) SendCancel(*held);
    if (held->grace.over())
      return absl::CancelledError("did not end a stopped task within kill_grace");
    if (held->grace.begun()) first_end = std::min(first_end, held->grace.block_until());
  }
  any_stopping_ = first_end != kNever;
  return first_end;
}

Failure WorkerExchange::Explain(const absl::Status& fault, const ExitStatus& exit) const {
  if (absl::IsOutOfRange(fault)) return OutputTooLarge("output_size", limits_.output_size);
  if (!absl::IsUnavailable(fault)) {
    return {FailureReason::kWorkerProtocol, "the worker " + MessageOf(fault)};
  }
  return {FailureReason::kWorkerDied, "the worker " + exit.ToString(), exit.code};
}

absl::Status WorkerExchange::OnFault(const absl::Status& fault) {
  // A request of which it read nothing before it exited is no attempt.
  const bool exited = absl::IsUnavailable(fault);
  const std::uint64_t read =
      exited ? worker_.read_size() : std::numeric_limits<std::uint64_t>::max();
  const auto was_read = [read](const auto& entry) { return entry.second->offset < read; };
  const std::int64_t suspects = std::ranges::count_if(held_, was_read);
  const bool is_first = loan_.served() + sent_ == 1;
  const Failure failure = Explain(fault, worker_.End(Duration::zero()));

  std::multimap<std::uint64_t, std::string> in_order;
  for (const auto& [id, held] : held_) in_order.emplace(held->offset, id);
  for (const auto& [offset, id] : in_order) {
    std::unique_ptr<Held> held = Release(id);
    UnsentAttempts::Entry entry = held->entry;
    const std::optional<Failure> earlier = std::exchange(held, nullptr)->failure;
    const Attempt& attempt = *entry.attempt;
    if (offset < read) loan_.report().lost_tasks.push_back(id);
    const bool is_blamed = suspects == 1 && (!absl::IsNotFound(fault) || is_first ||
                                             entry.reruns >= kMostBlamelessReruns);
    if (earlier || attempt.stop.stop_requested()) {
      source_.Finish(attempt, earlier ? Failed(*earlier) : Stopped());
    } else if (offset >= read) {
      --sent_;
      attempt.on_withdraw(std::nullopt);
      queue_.push_back(entry);
    } else if (is_blamed) {
      source_.Finish(attempt, Failed(failure));
    } else if (config_.retry_neighbours) {
      ++entry.reruns;
      attempt.on_withdraw(Failure{FailureReason::kWorkerDied, failure.message, failure.code});
      unsent_.alone.push_back(entry);
    } else {
      source_.Finish(attempt, Failed({FailureReason::kWorkerDied, failure.message, failure.code}));
    }
  }
  return exited && suspects == 0 ? absl::AbortedError("exited") : fault;
}

}  // namespace threadmill::service
