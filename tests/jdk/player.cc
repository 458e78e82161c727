#include "tests/jdk/player.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <sstream>
#include <stdexcept>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace threadmill::test {
namespace {

template <typename T>
T Read(std::istream& arguments) {
  T value{};
  if (!(arguments >> value)) throw std::runtime_error("the step lacks an argument");
  return value;
}

std::string Word(bool value) { return value ? "true" : "false"; }

std::string Word(const absl::Status& status) {
  if (status.ok()) return "ok";
  if (absl::IsResourceExhausted(status)) return "full";
  return absl::IsUnavailable(status) ? "shut-down" : status.ToString();
}

PoolUpdate ReadUpdate(const std::string& verb, std::istream& arguments) {
  using enum RejectionPolicy;
  static const std::map<std::string, RejectionPolicy> kPolicies = {
      {"abort", kAbort},     {"caller-runs", kCallerRuns},
      {"discard", kDiscard}, {"discard-oldest", kDiscardOldest},
      {"custom", kCustom},
  };
  if (verb == "resize") return {Read<int>(arguments), Read<int>(arguments)};
  if (verb == "keep-alive") return {.keep_alive = std::chrono::nanoseconds(Read<long>(arguments))};
  if (verb == "core-timeout") return {.allow_core_timeout = Read<bool>(arguments)};
  if (verb == "policy") return {.rejection = kPolicies.at(Read<std::string>(arguments))};
  throw std::runtime_error("unknown step: " + verb);
}

// Whether every task is where the counters say, and no thread is on its way out. This does not
// consult the transcript, so a pool that merely passes through the right state does not match.
bool AtRest(const PoolStats& stats, const std::string& fates) {
  const PoolSettings& settings = stats.settings;
  const int kept = settings.keep_alive > std::chrono::seconds(1) ? settings.max_size
                   : settings.allow_core_timeout                 ? 0
                                                                 : settings.core_size;
  const bool running = stats.run_state == RunState::kRunning;
  return std::ranges::count(fates, '.') == 0 &&
         std::ranges::count(fates, 'r') == stats.active_count &&
         std::ranges::count(fates, 'w') == stats.queue_depth &&
         stats.pool_size <= std::max(stats.active_count, running ? kept : 0) &&
         (running || stats.pool_size > 0 || stats.run_state == RunState::kTerminated);
}

}  // namespace

std::string Player::Play(const std::string& step) {
  std::istringstream arguments(step);
  const std::string result = Apply(Read<std::string>(arguments), arguments);
  return absl::StrCat("[", result, "] ", DescribeAtRest());
}

std::string Player::Apply(const std::string& verb, std::istream& arguments) {
  if (verb == "execute" || verb == "offer" || verb == "submit") {
    Read<int>(arguments);  // Jobs are numbered in order.
    return Submit(verb, Read<int>(arguments));
  }
  if (verb == "remove") return Word(!!pool_->Remove(jobs_.at(Read<int>(arguments)).ticket));
  if (verb == "cancel") return Word(jobs_.at(Read<int>(arguments)).future.value().Cancel());
  if (verb == "prestart") return Word(pool_->PrestartCoreThread().value());
  if (verb == "shutdown-now") return ShutdownNow();
  if (verb == "create") {
    Create(arguments);
  } else if (verb == "shutdown") {
    pool_->Shutdown();
  } else if (verb == "finish" || verb == "throw") {
    Job& job = jobs_.at(Read<int>(arguments));
    job.throwing = verb == "throw";
    job.fate = '.';
    job.release.Open();
  } else {
    return std::string(pool_->Reconfigure(ReadUpdate(verb, arguments)).message());
  }
  return "";
}

void Player::Create(std::istream& arguments) {
  pool_.reset();
  jobs_.clear();
  Read<int>(arguments);  // The seed.
  const auto order = Read<std::string>(arguments);
  const auto capacity = Read<int>(arguments);
  pool_ = ThreadPoolExecutor::Create(
              {.core_size = Read<int>(arguments),
               .max_size = Read<int>(arguments),
               .keep_alive = std::chrono::hours(1),
               .queue_capacity = capacity,
               .queue_order = order == "fifo"   ? QueueOrder::kFifo
                              : order == "lifo" ? QueueOrder::kLifo
                                                : QueueOrder::kPriority,
               .growth = growth_,
               .rejection_handler = [](Task&, ThreadPoolExecutor&) { return absl::OkStatus(); },
               .hooks = {.on_uncaught_exception = [](const std::exception_ptr&) {}}})
              .value();
}

std::string Player::Submit(const std::string& verb, int priority) {
  Job& job = jobs_.emplace_back();
  // A task's fate is settled as its captures die, which is after a thread that threw is replaced.
  const std::shared_ptr<char> ending(new char('x'), [&job](const char* fate) {
    job.fate = *fate;
    delete fate;
  });
  auto body = [&job, ending, submitter = std::this_thread::get_id()](const std::stop_token& stop) {
    *ending = 'c';
    if (std::this_thread::get_id() == submitter) return;
    job.fate = 'r';
    job.release.Pass();
    *ending = stop.stop_requested() ? 'i' : 'd';
    if (job.throwing) throw std::runtime_error("as the scenario asked");
  };
  const TaskOptions options = {.priority = priority};
  if (verb == "execute") return Word(pool_->Execute(std::move(body), options));
  if (verb == "offer") {
    Task task = std::move(body);
    const Admission admission = pool_->Offer(task, options);
    job.ticket = admission.ticket;
    return Word(admission.status);
  }
  job.future = pool_->Submit(std::move(body), options);
  const absl::Status verdict = job.future->IsDone() ? job.future->Get() : absl::OkStatus();
  // A documented difference: a discarded task's future completes, where the JDK's hangs.
  return absl::IsAborted(verdict) ? "ok" : Word(verdict);
}

// Learns which task is which by dropping them one at a time.
std::string Player::ShutdownNow() {
  std::vector<std::ptrdiff_t> returned;
  for (Task& task : pool_->ShutdownNow()) {
    const std::string before = Fates();
    task = Task();
    returned.push_back(std::ranges::mismatch(before, Fates()).in1 - before.begin());
  }
  return absl::StrJoin(returned, ",");
}

std::string Player::Fates() const {
  std::string fates;
  for (const Job& job : jobs_) fates += job.fate;
  return fates;
}

std::string Player::DescribeAtRest() const {
  const Deadline deadline = After(kPatience / 2);
  while (true) {
    const std::string fates = Fates();
    const PoolStats stats = pool_->Stats();
    const bool resting = AtRest(stats, fates) && fates == Fates();
    if (resting || Clock::now() > deadline) {
      return absl::StrCat(std::string(RunStateName(stats.run_state)), " size=", stats.pool_size,
                          " largest=", stats.largest_pool_size, " active=", stats.active_count,
                          " queued=", stats.queue_depth, " completed=", stats.completed_task_count,
                          " tasks=", stats.task_count, " rejected=", stats.rejected_task_count,
                          " fates=", fates, resting ? "" : " (never came to rest)");
    }
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
}

}  // namespace threadmill::test
