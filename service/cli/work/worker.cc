#include "service/cli/work/worker.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <random>
#include <stop_token>
#include <utility>

#include "service/api/wire.h"
#include "service/base/host.h"
#include "service/base/text.h"
#include "service/cli/work/runners.h"
#include "threadmill/thread.h"

namespace threadmill::service::work {
namespace {

constexpr Duration kFirstPause = std::chrono::milliseconds(250);
constexpr Duration kLongestPause = std::chrono::seconds(3);
constexpr Duration kLongestDial = std::chrono::seconds(10);
// Between messages that have neither output nor an end, of which the server allows 100 a second.
constexpr Duration kQuietInterval = std::chrono::milliseconds(50);
// After a second signal, the server has this long to acknowledge the killed attempts.
constexpr Duration kAbortGrace = std::chrono::seconds(3);
constexpr int kIdSize = 32;

Duration RandomUpTo(Duration limit) {
  std::random_device random;
  return std::chrono::nanoseconds(
      std::uniform_int_distribution<std::int64_t>(0, limit.count())(random));
}

// A server that exits may cancel its calls.
bool IsRefusal(const grpc::Status& end) {
  return end.error_code() != grpc::UNAVAILABLE && end.error_code() != grpc::CANCELLED;
}

std::string CauseOf(const grpc::Status& end) {
  if (end.error_code() == grpc::UNIMPLEMENTED)
    return "it is not Threadmill, or is a version without remote workers";
  return IsRefusal(end) ? end.error_message() : RootCause(end.error_message());
}

}  // namespace

Worker::Worker(const Options& options, int index, ServiceClock& clock, Spool& spool)
    : options_(options),
      index_(index),
      clock_(clock),
      ledger_({clock, spool, !options.handler.is_worker(), [this] { queue_.Wake(); }}),
      dialer_(options),
      longest_pause_(kFirstPause) {
  std::random_device random;
  std::generate_n(std::back_inserter(id_), kIdSize,
                  [&random] { return static_cast<char>(random()); });
}

void Worker::Drain() {
  ledger_.Drain();
  is_draining_ = true;
  queue_.Wake();
}

void Worker::Abort() {
  ledger_.Abort();
  abort_deadline_ = std::min(abort_deadline_.load(), After(kAbortGrace));
  Drain();
}

absl::Status Worker::Run() {
  std::stop_source stop;
  absl::Status load_error;
  const auto run_attempts = [this, &stop, &load_error] {
    const absl::Status status =
        options_.handler.is_worker()
            ? RunChildren(options_, index_, clock_, ledger_, stop.get_token())
            : RunCommands(options_, ledger_, stop.get_token());
    if (stop.stop_requested()) return;
    load_error = status;
    Drain();
  };
  ASSIGN_OR_RETURN(Thread runner, Thread::Start("runner", run_attempts));
  while (!ledger_.code() && !is_draining_) queue_.Next(kNever);
  const absl::Status end = StayConnected();
  stop.request_stop();
  runner = {};
  return load_error.ok() ? end : load_error;
}

absl::Status Worker::StayConnected() {
  while (Clock::now() < LeaveBy()) {
    const bool had_finished = has_finished();
    const std::int64_t welcomes = welcomes_;
    if (std::optional<absl::Status> end = DialEach()) return *end;
    // With nothing to hand over, one try to say goodbye is enough.
    if (had_finished && welcomes == welcomes_ && !has_dropped_attempts_ &&
        !ledger_.holds_attempts())
      break;
    const Duration limit = std::min(longest_pause_, lease_ ? Duration(*lease_ / 6) : kLongestPause);
    longest_pause_ = std::min<Duration>(2 * longest_pause_, kLongestPause);
    const Deadline resume_at = After(RandomUpTo(limit));
    while (Clock::now() < std::min(resume_at, LeaveBy()) && has_finished() == had_finished)
      queue_.Next(std::min(resume_at, LeaveBy()));
  }
  return LeaveWithoutServer();
}

Deadline Worker::LeaveBy() {
  if (has_finished()) leave_by_ = std::min(leave_by_, lease_ ? After(*lease_) : Deadline());
  return std::min(leave_by_, abort_deadline_.load());
}

absl::Status Worker::LeaveWithoutServer() const {
  if (!ledger_.holds_attempts()) return absl::OkStatus();
  return absl::UnavailableError("no server has acknowledged the last results, so they are lost");
}

std::optional<absl::Status> Worker::DialEach() {
  for (const Endpoint& endpoint : dialer_.Resolve()) {
    Conversation conversation;
    const grpc::Status end = Converse(endpoint, conversation);
    has_dropped_attempts_ |= ledger_.Disconnect();
    if (end.ok() && conversation.is_half_closed) return absl::OkStatus();
    const std::string address = endpoint.named.ToString();
    if (!lease_ && IsRefusal(end))
      return Invalid("the server at ", address, " refused the worker: ", CauseOf(end));
    if (Clock::now() >= LeaveBy()) return LeaveWithoutServer();
    dialer_.OnFailure(address, CauseOf(end));
    if (conversation.is_welcomed) break;
  }
  return std::nullopt;
}

grpc::Status Worker::Converse(const Endpoint& endpoint, Conversation& conversation) {
  Stream stream(dialer_.Dial(endpoint), queue_);
  conversation.give_up_at =
      After(std::min(kLongestDial, lease_ ? Duration(*lease_ / 2) : kForever));
  while (!stream.end()) {
    if (conversation.code && conversation.code != ledger_.code())
      return {grpc::UNAVAILABLE, "the worker's code has changed"};
    const Deadline next_send = stream.can_write() ? Send(stream, conversation) : kNever;
    // A server that has the Hello may already have assigned attempts, and must hear of their
    // return.
    const Deadline give_up_at =
        std::min(conversation.give_up_at, conversation.code ? abort_deadline_.load() : LeaveBy());
    if (auto response = stream.Wait(std::min(next_send, give_up_at))) {
      OnResponse(*std::move(response), endpoint, conversation);
      if (Clock::now() < abort_deadline_.load()) continue;
    }
    if (!stream.end() && Clock::now() >= give_up_at)
      return {grpc::UNAVAILABLE, "the server does not answer"};
  }
  return *stream.end();
}

v1::WorkRequest Worker::MakeHello(const Code& code) {
  v1::WorkRequest request;
  v1::Hello& hello = *request.mutable_hello();
  hello.set_app(options_.app);
  hello.set_worker_id(id_);
  hello.set_connection_number(++connection_number_);
  hello.set_host(HostName());
  hello.set_pid(getpid());
  hello.set_version(code.version);
  hello.set_declaration(code.declaration);
  ledger_.Describe(hello);
  return request;
}

void Worker::OnResponse(v1::WorkResponse response, const Endpoint& endpoint,
                        Conversation& conversation) {
  if (response.has_welcome()) {
    lease_ = FromWire(response.welcome().lease(), "lease").value_or(kLongestDial);
    ++welcomes_;
    longest_pause_ = kFirstPause;
    has_dropped_attempts_ = false;
    conversation.is_welcomed = true;
    conversation.next_heartbeat = After(*lease_ / 6);
    dialer_.OnConnected(endpoint);
  }
  if (!conversation.is_welcomed) return;
  leave_by_ = kNever;
  ledger_.Apply(std::move(response));
  conversation.give_up_at = After(*lease_ / 2);
}

Deadline Worker::Send(Stream& stream, Conversation& conversation) {
  const Deadline now = Clock::now();
  const bool is_quiet_allowed = now >= conversation.next_quiet_request;
  if (!conversation.code) {
    conversation.code = ledger_.code();
    stream.Write(MakeHello(*conversation.code));
  } else if (!conversation.is_welcomed) {
    return kNever;
  } else if (now >= conversation.next_heartbeat) {  // Only this is sure to be answered.
    conversation.next_heartbeat = After(*lease_ / 6, now);
    stream.Write({});
  } else if (const auto request = ledger_.TakeRequest(is_quiet_allowed || has_finished())) {
    if (is_quiet_allowed) conversation.next_quiet_request = After(kQuietInterval, now);
    stream.Write(*request);
  } else if (has_finished() && !ledger_.holds_attempts()) {
    conversation.is_half_closed = true;
    stream.HalfClose();
  } else {
    return std::min(conversation.next_heartbeat,
                    is_quiet_allowed ? kNever : conversation.next_quiet_request);
  }
  return kNever;
}

}  // namespace threadmill::service::work
