#include "service/remote/remote_worker.h"

#include <algorithm>
#include <utility>

#include "service/model/refusal.h"
#include "service/remote/messages.h"

namespace threadmill::service {
namespace {

// For messages that bring no attempt nearer to its end.
constexpr TokenBucket::Rate kIdleMessageRate = {.per_second = 100, .burst = 1000};

bool MakesProgress(const v1::Report& report) {
  return report.end() != v1::ATTEMPT_END_UNSPECIFIED || !report.output().empty();
}

}  // namespace

RemoteWorker::RemoteWorker(std::string name, WorkloadContext& context, Workload::Post post,
                           std::function<void()> wake)
    : name_(std::move(name)),
      context_(context),
      workload_(context, name_, std::move(post)),
      last_heard_(context.clock.Now()) {
  offer.wake = std::move(wake);
}

void RemoteWorker::Connect(std::shared_ptr<WorkerLink> link, const v1::Hello& hello,
                           std::shared_ptr<const Declaration> declaration, Deadline close_at) {
  Disconnect(absl::UnavailableError("the worker has connected again"));
  link_ = std::move(link);
  declaration_ = std::move(declaration);
  connection_number_ = hello.connection_number();
  connected_at_ = last_heard_ = sending_since_ = context_.clock.Now();
  close_at_ = close_at;
  figures_ = {.handler = hello.app(),
              .pid = hello.pid(),
              .is_ready = false,
              .start_time = context_.clock.WallTime(),
              .served = 0,
              .name = name_,
              .host = ShownText(hello.host()),
              .version = ShownText(hello.version())};
  workload_.SetSlots(hello.slots());

  v1::WorkResponse message;
  v1::Welcome& welcome = *message.mutable_welcome();
  const std::chrono::nanoseconds lease = context_.lease;
  welcome.mutable_lease()->set_seconds(lease / std::chrono::seconds(1));
  welcome.mutable_lease()->set_nanos(static_cast<int>((lease % std::chrono::seconds(1)).count()));
  workload_.Reconcile(hello, welcome);
  link_->Send(std::move(message));
  link_->Receive();
}

absl::Status RemoteWorker::OnMessage(const v1::WorkRequest& message) {
  last_heard_ = context_.clock.Now();
  if (message.has_hello()) return Invalid("sent a second hello");
  if (std::ranges::none_of(message.reports(), MakesProgress)) {
    if (idle_messages_.Count(kIdleMessageRate, last_heard_) == 0) {
      return Refuse(Reason::kWorkerLimit, "kept sending more than ", kIdleMessageRate.per_second,
                    " messages a second without output or an attempt's end");
    }
    idle_messages_.Take(kIdleMessageRate, last_heard_);
  }
  if (message.has_slots()) {
    RETURN_IF_ERROR(Named("sent a message whose", CheckSlots(message.slots())));
    workload_.SetSlots(message.slots());
  }
  for (const v1::Report& report : message.reports()) RETURN_IF_ERROR(workload_.OnReport(report));
  owes_heartbeat_ |= !message.has_slots() && message.reports().empty();
  link_->Receive();
  return absl::OkStatus();
}

void RemoteWorker::Disconnect(const absl::Status& status) {
  if (!link_) return;
  std::exchange(link_, nullptr)->Close(status);
  declaration_ = nullptr;
  sending_since_ = close_at_ = next_take_over = kNever;
  workload_.ReturnUnsent();
}

void RemoteWorker::RenewLease() {
  last_heard_ = context_.clock.Now();
  if (sending_since_ != kNever) sending_since_ = last_heard_;
}

Deadline RemoteWorker::Advance() {
  const Deadline now = context_.clock.Now();
  if (now >= close_at_)
    Disconnect(absl::UnavailableError("the connection has reached max_connection_age"));
  const Deadline next = workload_.Advance(/*is_connected=*/link_ != nullptr);
  return std::min({next, close_at_, state() == State::kReady ? silent_at() : lease_end()});
}

void RemoteWorker::Flush() {
  if (!link_ || sending_since_ != kNever) return;
  v1::WorkResponse message;
  if (!workload_.Fill(message) && !owes_heartbeat_) return;
  owes_heartbeat_ = false;
  sending_since_ = context_.clock.Now();
  link_->Send(std::move(message));
}

RemoteWorker::State RemoteWorker::state() const {
  if (!link_) return State::kAbsent;
  const bool is_ready = workload_.slot_count() > 0 && context_.clock.Now() < silent_at();
  return is_ready ? State::kReady : State::kPaused;
}

WorkerFigures RemoteWorker::figures() const {
  WorkerFigures now = figures_;
  now.is_ready = takes_tasks;
  now.served = workload_.completed_count();
  now.slots = workload_.slot_count();
  now.running = workload_.open_count();
  return now;
}

}  // namespace threadmill::service
