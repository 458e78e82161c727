#include "service/backends/postgres/claiming/claimer.h"

#include <algorithm>

#include "service/base/backoff.h"
#include "service/base/log.h"

namespace threadmill::service::postgres {
namespace {

// Quick tasks that were claimed together get this long to end together, and so share a commit.
constexpr std::chrono::milliseconds kLinger(2);
// A claim that finds too little may have skipped rows that another replica locked and then left.
constexpr std::chrono::milliseconds kRecheckDelay(20);
// A claimed row stays in the queue's index until a vacuum. So a FIFO pool looks from a little
// before its last claim, and only at each poll from the head.
constexpr std::int64_t kLookBack = 128;
// One statement takes no more reports after this many, or this many bytes to write and to drop.
constexpr std::size_t kMostReports = 1024;
constexpr std::size_t kMostReportBytes = 16 * kMiB;

// Enough for the largest batch.
constexpr std::int64_t kMostClaims = 4096;

// Past this many reports whose rows are locked, each takes the place of a thread.
constexpr std::int64_t kMostPostponed = 16;

std::span<Report> FirstBatch(std::span<Report> reports) {
  std::size_t count = 0;
  for (std::size_t bytes = 0;
       count < std::min(reports.size(), kMostReports) && bytes < kMostReportBytes; ++count) {
    const Report& report = reports[count];
    bytes += report.output.size() + report.log.bytes.size() +
             report.claim->task().request.payload.size();
  }
  return reports.first(count);
}

// Puts them in the queue's order, and marks those for which no thread is free.
void MarkAhead(std::vector<Claimed>& claimed, std::int64_t free_threads) {
  std::ranges::sort(claimed, {}, &Claimed::position);
  for (Claimed& row : claimed) row.terms.is_ahead = --free_threads < 0;
}

}  // namespace

void Claimer::OnQueued() {
  if (!hinted_.exchange(true)) Wake();
}

void Claimer::OnPoolChanged() {
  hinted_ = true;
  Wake();
}

void Claimer::OnClaimDone(std::shared_ptr<Claim> claim) {
  const Lock lock(mutex_);
  done_.push_back(std::move(claim));
  if (done_.size() >= awaited_) Wake();
}

Deadline Claimer::Step() {
  const Deadline next_claim = finished_ ? kNever : ClaimStep();
  // A pool that has stopped goes on reporting the queue, until it is removed.
  const bool may_sample = connection_.is_open() || finished_;
  const Deadline next_sample = may_sample ? sampler_.Step(connection_, *pool_, clock_.Now())
                                          : clock_.After(kPollInterval / 2);
  return clock_.BlockUntil(std::min(next_claim, next_sample));
}

Deadline Claimer::ClaimStep() {
  const bool has_settings = pool_->is_running() && pool_->shared_settings().Sync(connection_);
  const PoolStats stats = pool_->Stats();
  const bool running = stats.run_state == RunState::kRunning;
  // A claim that crossed with a pause waits in the local queue, where no other replica can have it.
  if (stats.settings.paused) ReleaseQueuedClaims(kNever);
  if (clock_.Now() >= next_put_back_) ReleaseQueuedClaims(clock_.Now());
  if (!Collect()) return linger_until_;

  int width = 1;
  const std::shared_ptr<const Pool::Routes> routes = pool_->routes();
  for (const auto& [name, route] : *routes) width = std::max(width, route->handler->width());
  const Room room =
      running && has_settings && !stats.settings.paused ? CountRoom(stats.limit, width) : Room();
  if (clock_.Now() >= next_rewrite_) ResumeReports(stats.run_state);
  const bool look = room.tasks > 0 && (hinted_ || clock_.Now() >= next_claim_);
  if ((look || !unwritten_.empty()) && !WriteAndClaimOnce(room).ok()) {
    GiveUpReports(unwritten_, stats.run_state);
    next_claim_ = clock_.After(kPollInterval / 2);
    if (running || !unwritten_.empty()) return next_claim_;
  }
  if (!running && in_pool_.empty() && unwritten_.empty() && postponed_.empty()) {
    pool_->OnClaimerFinished();
    finished_ = true;
    return kNever;
  }
  if (!unwritten_.empty()) return clock_.Now();
  if (linger_until_ != Deadline()) return linger_until_;
  // Nothing says when a thread that has started a task comes to have room for more.
  const Deadline when_full = width > 1 && !in_pool_.empty() ? clock_.After(kRecheckDelay) : kNever;
  return std::min({room.tasks > 0 ? next_claim_ : when_full,
                   postponed_.empty() ? kNever : next_rewrite_, next_put_back_});
}

// A probe must start when it is claimed. And a task in the local queue would keep a thread that
// runs several attempts from those behind it, if it were for another handler.
std::int64_t Claimer::CountAhead(int limit, int width) const {
  const std::int64_t window =
      prefetch_.Size(*pool_->config(), std::int64_t{limit} * width, clock_.Now());
  if (window == 0 || !pool_->HeldHandlers().empty()) return 0;
  return width > 1 && pool_->routes()->size() > 1 ? 0 : window;
}

Claimer::Room Claimer::CountRoom(int limit, int width) {
  const std::int64_t threads =
      limit - std::max<std::int64_t>(std::ssize(postponed_) - kMostPostponed, 0);
  const std::int64_t ahead = CountAhead(limit, width);
  const std::int64_t unclaimed = (threads * width) + ahead - std::ssize(in_pool_);
  if (width == 1) return {unclaimed, unclaimed, ahead};
  const PoolStats local = pool_->executor().Stats();
  const std::int64_t free = std::max<std::int64_t>(threads - local.active_count, 0);
  const std::int64_t tasks =
      (free * width) + local.free_slot_count - local.queue_depth - local.blocked_task_count;
  return {free + ahead, std::min(tasks + ahead, unclaimed), ahead};
}

// Takes the claims that are done. Returns false if more should be waited for, to share a commit.
bool Claimer::Collect() {
  Claims done;
  {
    const Lock lock(mutex_);
    if (done_.size() < awaited_ && clock_.Now() < linger_until_) return false;
    done.swap(done_);
    awaited_ = 0;
  }
  linger_until_ = {};
  std::int64_t ended = 0;
  for (std::shared_ptr<Claim>& claim : done) {
    in_pool_.erase(claim.get());
    AttemptOutcome outcome = claim->Conclude();
    if (outcome.state != TaskState::kQueued) ++ended;
    if (outcome.state == TaskState::kQueued && outcome.stopped_by == StopCause::kNone)
      pool_->CountReleasedClaim();
    const bool lease_lost = outcome.stopped_by == StopCause::kLeaseLost;
    if (lease_lost || outcome.stopped_by == StopCause::kShutdown) {
      Log(Level::kWarning, lease_lost ? "lease lost" : "task put back",
          {{"task", claim->task().key.ToId()}, {"handler", claim->task().request.handler}});
      if (!lease_lost) pool_->CountPutBack();
    }
    if (!lease_lost && leases_.IsLatest(*claim)) {
      TaskOutput& output = claim->output();
      unwritten_.push_back(
          {claim, std::move(outcome), output.Take(), output.ReadLog(), output.extent()});
    } else {
      leases_.Remove(*claim);
    }
  }
  prefetch_.CountEnded(ended, clock_.Now());
  return true;
}

void Claimer::ReleaseQueuedClaims(Deadline time) {
  next_put_back_ = kNever;
  for (auto& [claim, held] : in_pool_) {
    if (held.put_back_at <= time) pool_->executor().Remove(std::exchange(held, {}).ticket);
    next_put_back_ = std::min(next_put_back_, held.put_back_at);
  }
}

Deadline Claimer::ChooseHandlers(Room room, const Pool::Routes& routes,
                                 ClaimRequest& wanted) const {
  Deadline first_opening = kNever;
  for (const auto& [name, route] : routes) {
    if (const Deadline opening = route->gate->held_until(); opening > clock_.Now()) {
      first_opening = std::min(first_opening, opening);
    } else if (route->handler->CanTakeWork()) {
      const std::int64_t most = route->handler->width() > 1 ? room.tasks : room.threads;
      if (most > 0)
        wanted.handlers[name] = std::min(most, route->gate->is_breaker_open() ? 1 : wanted.count);
    }
  }
  return first_opening;
}

absl::Status Claimer::WriteAndClaimOnce(Room room) {
  const std::shared_ptr<const PoolConfig> config = pool_->config();
  const std::shared_ptr<const Pool::Routes> routes = pool_->routes();
  const std::span<Report> reports = FirstBatch(unwritten_);
  std::ranges::sort(reports, {}, [](const Report& report) { return report.claim->number(); });
  const Deadline asked = clock_.Now();
  if (asked >= next_rewind_) {
    from_ = {};
    limited_.Rewind();
    next_rewind_ = After(kPollInterval, asked);
  }
  ClaimRequest wanted = {.pool = pool_->name(), .instance = context_.instance, .from = from_};
  // Connecting takes long enough for `room` to go stale, so claiming is for the next step.
  if (reports.size() == unwritten_.size() && connection_.is_open()) {
    wanted.count = std::clamp<std::int64_t>(room.tasks, 0, kMostClaims);
    wanted.ahead = std::max<std::int64_t>(wanted.count - (room.tasks - room.ahead), 0);
  }
  const Deadline first_opening = ChooseHandlers(room, *routes, wanted);

  const bool hinted = wanted.count > 0 && hinted_.exchange(false);
  const Retention retention = context_.replica.Get()->retention;
  ASSIGN_OR_RETURN(WrittenAndClaimed result, wanted.count > 0 && LimitedClaim::IsNeeded(*config)
                                                 ? limited_.Run(reports, wanted, *config, retention)
                                                 : WriteAndClaim(connection_, reports, wanted,
                                                                 context_.config.lease, retention));
  const bool is_filled = std::ssize(result.claimed) == wanted.count;
  if (wanted.count > 0) pool_->SetWantsThreads(is_filled);
  const Deadline recheck =
      hinted || !result.claimed.empty() ? clock_.After(kRecheckDelay) : next_rewind_;
  next_claim_ = is_filled ? asked : std::min({recheck, result.try_again_at, first_opening});
  // Another replica may be waiting for the share of a cap that this one has no use for.
  if (std::ssize(result.claimed) < std::ssize(reports) && config->max_running > 0) {
    context_.announce({.queued = {pool_->name()}});
  }
  if (config->order == TaskOrder::kFifo && !result.claimed.empty()) {
    from_ = std::ranges::min_element(result.claimed, {}, &Claimed::position)->position;
    from_.place -= kLookBack;
  }
  if (wanted.ahead > 0) MarkAhead(result.claimed, wanted.count - wanted.ahead);
  Dispatch(std::move(result.claimed), *routes, asked, result.start_by);
  ReportWritten(std::move(result.written), reports);
  for (Report& report : reports) {
    if (result.locked.contains(report.claim->number())) {
      postponed_.push_back(std::move(report));
    } else {
      leases_.Remove(*report.claim);
    }
  }
  if (postponed_.empty()) rewrites_ = 0;
  if (!result.locked.empty())
    next_rewrite_ = clock_.After(Backoff(kLinger, kPollInterval, ++rewrites_));
  unwritten_.erase(unwritten_.begin(), unwritten_.begin() + std::ssize(reports));
  return absl::OkStatus();
}

void Claimer::ReportWritten(std::vector<TaskRow> written, std::span<Report> reports) {
  absl::flat_hash_map<std::int64_t, Report*> by_number;
  for (Report& report : reports) by_number[report.claim->number()] = &report;
  Hint hint;
  for (TaskRow& task : written) {
    auto& [claim, outcome, output, log, extent] = *by_number[task.key.number];
    if (task.snapshot.state == TaskState::kQueued) {
      hint.queued.insert(task.pool);
      from_ = {};
    } else if (task.snapshot.state == TaskState::kScheduled) {
      hint.alarm =
          std::min(hint.alarm, After(outcome.retry_delay));  // For the sweeper, in real time.
    } else {
      task.output = std::move(output);
      task.log = std::move(log.bytes);
      RecordEnd(std::move(task), claim->route().counters.get(), hint);
    }
  }
  if (!written.empty()) context_.announce(std::move(hint));
}

void Claimer::Dispatch(std::vector<Claimed> claimed, const Pool::Routes& routes, Deadline asked,
                       Deadline start_by) {
  if (claimed.empty()) return;
  const bool is_stale = start_by != kNever && clock_.Now() > start_by;
  std::vector<Offering> offers;
  std::vector<const Claim*> claims;
  for (Claimed& row : claimed) {
    const std::shared_ptr<const Route>& route = routes.at(row.terms.task.request.handler);
    route->gate->OnStart(clock_.Now());
    const Deadline put_back_at =
        row.terms.is_ahead ? clock_.After(PrefetchWindow::kLongestWait) : kNever;
    next_put_back_ = std::min(next_put_back_, put_back_at);
    auto claim = std::make_shared<Claim>(std::move(row.terms), route, context_, asked,
                                         [this](auto over) { OnClaimDone(std::move(over)); });
    leases_.Add(claim);
    const Claim* const key = claim.get();
    in_pool_[key] = {.put_back_at = put_back_at};
    Task entry =
        AttemptEntry{std::move(claim), route.get(), &key->task().request.key, &pool_->dispatcher()};
    // Starting late could pass the rate. Dropping the entry puts the task back.
    if (is_stale) continue;
    claims.push_back(key);
    offers.push_back({.task = std::move(entry)});
  }
  {
    const Lock lock(mutex_);
    awaited_ = claimed.size();
  }
  // What a thread is about to take on may not all fit in the queue. An entry that the pool refuses
  // is dropped, and so put back.
  ThreadPoolExecutor& executor = pool_->executor();
  const std::int64_t capacity = executor.Stats().settings.queue_capacity;
  const std::int64_t fitting =
      capacity == kUnbounded ? std::ssize(offers) : std::min(capacity, std::ssize(offers));
  executor.OfferBatch(std::span(offers).first(fitting));
  for (std::size_t i = 0; i < offers.size(); ++i) {
    Offering& offer = offers[i];
    in_pool_[claims[i]].ticket =
        offer.task ? executor.ExecuteWhenRoom(std::move(offer.task)) : offer.admission.ticket;
  }
  linger_until_ = clock_.After(kLinger);
}

// A renewal's lock is brief, so even a pool that has stopped tries a few times.
void Claimer::ResumeReports(RunState state) {
  if (rewrites_ > 8) GiveUpReports(postponed_, state);
  for (Report& report : std::exchange(postponed_, {})) {
    if (leases_.IsLatest(*report.claim)) unwritten_.push_back(std::move(report));
  }
}

// A stopped pool cannot wait for ever for the database. Those tasks lose their leases.
void Claimer::GiveUpReports(std::vector<Report>& reports, RunState state) {
  if (state == RunState::kRunning) return;
  std::erase_if(reports, [&](const Report& report) {
    if (state == RunState::kShutdown && !report.claim->lapsed()) return false;
    Log(Level::kWarning, "outcome not stored", {{"task", report.claim->task().key.ToId()}});
    leases_.Remove(*report.claim);
    return true;
  });
}

}  // namespace threadmill::service::postgres
