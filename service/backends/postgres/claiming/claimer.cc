#include "service/backends/postgres/claiming/claimer.h"

#include <algorithm>
#include <functional>
#include <set>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "service/base/log.h"

namespace threadmill::service::postgres {
namespace {

// Quick tasks that were claimed together get this long to end together, and so share a commit.
constexpr std::chrono::milliseconds kLinger(2);
// A claim that finds too little may have skipped rows that another replica locked and then left.
constexpr std::chrono::milliseconds kRecheckDelay(20);
// Enough for the largest batch.
constexpr std::int64_t kMostClaims = 4096;
// So many outcomes take long enough to be worth a thread and a commit of their own.
constexpr std::int64_t kLargeBatch = 256;
// Past this many outcomes whose rows are locked, each takes the place of a thread.
constexpr std::int64_t kMostPostponed = 16;

// The most attempts that one thread can run at once.
int GreatestWidth(const Pool::Routes& routes) {
  int width = 1;
  for (const auto& [name, route] : routes) width = std::max(width, route->handler->width());
  return width;
}

// Moves the tasks of each batch handler up to its first, since a batch takes only tasks that are
// next in the executor's queue.
std::vector<TaskRow*> WithBatchesTogether(std::vector<TaskRow>& tasks, const Pool::Routes& routes) {
  std::vector<TaskRow*> ordered;
  std::set<std::string_view> gathered;
  for (auto next = tasks.begin(); next != tasks.end(); ++next) {
    const std::string& handler = next->request.handler;
    if (!routes.at(handler)->handler->fills_threads()) {
      ordered.push_back(&*next);
    } else if (gathered.insert(handler).second) {
      for (TaskRow& task : std::span(next, tasks.end())) {
        if (task.request.handler == handler) ordered.push_back(&task);
      }
    }
  }
  return ordered;
}

}  // namespace

void Claimer::Wake() {
  is_woken_ = true;
  loop_.Wake();
}

void Claimer::OnHint(const Hint& hint) {
  if (hint.checks_claims) must_check_claims_ = true;
  if (hint.settings_changed) pool_->shared_settings().OnChanged();
  const bool has_news = hint.queued.contains(pool_->name()) && !may_have_tasks_.exchange(true);
  if (has_news || hint.claimed.contains(pool_->name()) || hint.checks_claims ||
      hint.settings_changed)
    Wake();
}

void Claimer::OnPoolChanged() {
  may_have_tasks_ = true;
  Wake();
}

void Claimer::OnClaimDone(std::shared_ptr<Claim> claim) {
  const Lock lock(mutex_);
  done_.push_back(std::move(claim));
  if (done_.size() >= awaited_) Wake();
}

Deadline Claimer::Step() {
  if (!is_woken_.exchange(false) && clock_.Now() < next_step_) return next_step_;
  const Deadline next_claim = finished_ ? kNever : ClaimStep();
  // A pool that has stopped goes on reporting the queue, until it is removed.
  if (!connection_.is_open() && !connection_.Open().ok())
    return next_step_ = std::min(next_claim, clock_.After(kPollInterval / 2));
  const Deadline next_publication = PublishStep();
  return next_step_ = std::min({next_claim, next_publication, sampler_.Step(clock_.Now())});
}

Deadline Claimer::ClaimStep() {
  const std::shared_ptr<const Pool::Routes> routes = pool_->routes();
  const bool has_settings =
      pool_->is_running() && pool_->shared_settings().Sync(connection_, routes);
  const PoolStats stats = pool_->Stats();
  const bool running = stats.run_state == RunState::kRunning;
  DispatchDirectClaims();
  // A claim that crossed with a pause waits in the local queue, where no other replica can have it.
  if (stats.settings.paused) ReleaseQueuedClaims(kNever);
  if (clock_.Now() >= next_put_back_) ReleaseQueuedClaims(clock_.Now());
  if (!Collect()) return linger_until_;

  const int width = GreatestWidth(*routes);
  // A claim would not see the tasks that its own transaction puts back, and would take later ones.
  const bool puts_back = std::exchange(has_released_claim_, false);
  const bool may_claim = running && has_settings && !stats.settings.paused && !puts_back;
  const Room room = may_claim ? CountRoom(*routes, stats.limit, width) : Room();
  const bool has_all_claims = room.tasks > 0 || pool_->claim_room().Close();
  outcomes_.Resume(stats.run_state);
  const bool look = room.tasks > 0 && (may_have_tasks_ || clock_.Now() >= next_claim_);
  if ((look || outcomes_.ready_count() > 0) && !WriteAndClaim(room, routes).ok()) {
    outcomes_.GiveUp(stats.run_state);
    next_claim_ = clock_.After(kPollInterval / 2);
    if (running || outcomes_.ready_count() > 0) return next_claim_;
  }
  if (outcomes_.ready_count() > 0 || puts_back) return clock_.Now();
  if (!running && has_all_claims && in_pool_.empty() && outcomes_.postponed_count() == 0)
    return Finish() ? kNever : clock_.Now();
  if (linger_until_ != Deadline()) return linger_until_;
  // Nothing says when a thread that has started a task comes to have room for more.
  const Deadline when_full = width > 1 && !in_pool_.empty() ? clock_.After(kRecheckDelay) : kNever;
  return std::min(
      {room.tasks > 0 ? next_claim_ : when_full, outcomes_.resume_at(), next_put_back_});
}

bool Claimer::Finish() {
  {
    const Lock lock(mutex_);
    if (!adopted_.empty()) return false;
    finished_ = true;
  }
  pool_->OnClaimerFinished();
  return true;
}

Deadline Claimer::PublishStep() {
  const Deadline began = clock_.Now();
  if (!must_check_claims_.exchange(false) && began < next_publication_) return next_publication_;
  DispatchDirectClaims();  // The hint may be about a task that admission has only just claimed.
  std::vector<PublishedClaim*> claims;
  for (auto& [number, held] : in_pool_) {
    if (!held.claim->run_time()) claims.push_back(&held);
  }
  const bool has_more =
      !claims.empty() && CheckAndPublish(claims, connection_, context_).value_or(false);
  // However much there is to store, claims get half of the connection's time.
  return next_publication_ =
             has_more ? clock_.After(clock_.Now() - began) : After(kPollInterval, began);
}

// A probe must start when it is claimed. And a task in the local queue would keep a thread that
// runs several attempts from those behind it, if it were for another handler.
std::int64_t Claimer::CountAhead(int limit, int width) const {
  const std::int64_t window =
      prefetch_.Size(*pool_->config(), std::int64_t{limit} * width, clock_.Now());
  if (window == 0 || !pool_->HeldHandlers().empty()) return 0;
  if (width > 1 && pool_->routes()->size() > 1) return 0;
  return window - window % width;  // Whole batches.
}

Claimer::Room Claimer::CountRoom(const Pool::Routes& routes, int limit, int width) {
  if (pool_->remote() != nullptr) return CountRemoteRoom(routes);
  const std::int64_t threads =
      limit - std::max<std::int64_t>(outcomes_.postponed_count() - kMostPostponed, 0);
  const std::int64_t ahead = CountAhead(limit, width);
  const std::int64_t unclaimed = (threads * width) + ahead - std::ssize(in_pool_);
  if (width == 1) return {unclaimed, unclaimed, ahead};
  const PoolStats local = pool_->executor().Stats();
  const std::int64_t free = std::max<std::int64_t>(threads - local.active_count, 0);
  const std::int64_t tasks =
      (free * width) + local.free_slot_count - local.queue_depth - local.blocked_task_count;
  return {free + ahead, std::min(tasks + ahead, unclaimed), ahead};
}

// Claims that wait in the executor's queue come first.
Claimer::Room Claimer::CountRemoteRoom(const Pool::Routes& routes) {
  const PoolStats local = pool_->executor().Stats();
  if (local.queue_depth + local.blocked_task_count > 0) return {};
  Room room = {.handlers = pool_->remote()->CountRoom(routes)};
  for (const auto& [name, count] : room.handlers) room.tasks = std::max(room.tasks, count);
  return room;
}

// Takes the claims that are done. Returns false if more should be waited for, to share a commit.
bool Claimer::Collect() {
  std::vector<std::shared_ptr<Claim>> done;
  const Deadline now = clock_.Now();
  {
    const Lock lock(mutex_);
    if (done_.size() < awaited_ && now < linger_until_) return false;
    for (std::shared_ptr<Claim>& claim : std::exchange(adopted_, {}))
      in_pool_[claim->number()] = {{claim}};
    done.swap(done_);
    awaited_ = 0;
  }
  linger_until_ = {};
  for (std::shared_ptr<Claim>& claim : done) {
    // A remote worker that has connected again may have brought a new claim on the same task.
    if (const auto held = in_pool_.find(claim->number());
        held != in_pool_.end() && held->second.claim == claim)
      in_pool_.erase(held);
    AttemptOutcome outcome = claim->Conclude();
    if (outcome.is_left()) continue;
    CountOutcome(*claim, outcome, now);
    // A task whose lease was lost may be queued again already.
    if (outcome.stopped_by == StopCause::kLeaseLost) may_have_tasks_ = true;
    outcomes_.Add(std::move(claim), std::move(outcome));
  }
  return true;
}

void Claimer::CountOutcome(const Claim& claim, const AttemptOutcome& outcome, Deadline now) {
  const std::string& handler = claim.route().name;
  const bool lease_lost = outcome.stopped_by == StopCause::kLeaseLost;
  if (outcome.failure && outcome.failure->reason == FailureReason::kInterrupted) {
    if (!pool_->is_running()) pool_->CountPutBack();  // It too was cut short.
  } else if (outcome.state != TaskState::kQueued) {
    // Without `redeliver` a handler counts as slow, since a crash would fail as INTERRUPTED the
    // tasks that were claimed ahead and had not begun.
    const Duration run_time = claim.route().config.redeliver
                                  ? claim.run_time().value_or(Duration())
                                  : Duration(PrefetchWindow::kLongestWait);
    prefetch_.CountEnded(handler, run_time, now);
  } else if (lease_lost || outcome.stopped_by == StopCause::kShutdown) {
    Log(Level::kWarning, lease_lost ? "lease lost" : "task put back",
        {{"task", claim.task()->key.ToId()}, {"handler", handler}});
    if (!lease_lost) pool_->CountPutBack();
  } else if (outcome.stopped_by == StopCause::kNone) {
    pool_->CountReleasedClaim();
    has_released_claim_ = true;
  }
}

// They go together, and the newest first, so that none overtakes one that is put back.
void Claimer::ReleaseQueuedClaims(Deadline time) {
  next_put_back_ = kNever;
  std::map<std::int64_t, InPool*, std::greater<>> queued;
  for (auto& [number, held] : in_pool_) {
    if (!held.claim->thread_name().empty()) continue;
    queued[number] = &held;
    next_put_back_ = std::min(next_put_back_, held.put_back_at);
  }
  if (time < next_put_back_) return;
  next_put_back_ = kNever;
  for (const auto& [number, held] : queued) {
    pool_->executor().Remove(std::exchange(held->ticket, {}));
    held->put_back_at = kNever;
  }
}

Deadline Claimer::ChooseHandlers(const Room& room, const Pool::Routes& routes,
                                 ClaimRequest& wanted) const {
  Deadline first_opening = kNever;
  for (const auto& [name, route] : routes) {
    if (const Deadline opening = route->gate->held_until(); opening > clock_.Now()) {
      first_opening = std::min(first_opening, opening);
    } else if (route->handler->CanTakeWork()) {
      const std::int64_t most = room.handlers.contains(name)  ? room.handlers.at(name)
                                : route->handler->width() > 1 ? room.tasks
                                                              : room.threads;
      if (most > 0)
        wanted.handlers[name] = std::min(most, route->gate->is_breaker_open() ? 1 : wanted.count);
    }
  }
  return first_opening;
}

absl::Status Claimer::WriteAndClaim(const Room& room, const Routes& routes) {
  // Connecting takes long enough for `room` to go stale, so claiming is for the next step.
  if (room.tasks <= 0 || !connection_.is_open() || !outcomes_.fit_one_batch()) {
    next_claim_ = clock_.Now();
    return WriteOutcomes(connection_);
  }
  // Under a cap, a claim needs the room that the outcomes free.
  std::unique_lock spare(shared_.spare_mutex, std::defer_lock);
  if (outcomes_.ready_count() >= kLargeBatch && !StartLimits::AreSet(*pool_->config()) &&
      !shared_.spare_connection.is_failing() && spare.try_lock()) {
    absl::Status written;
    absl::StatusOr<Thread> writer =
        Thread::Start("pg-outcomes", [&] { written = WriteOutcomes(shared_.spare_connection); });
    if (writer.ok()) {
      const absl::Status claimed = ClaimTasks(room, routes, /*writes_outcomes=*/false);
      *writer = {};
      return claimed.ok() ? written : claimed;
    }
  }
  return ClaimTasks(room, routes, /*writes_outcomes=*/true);
}

absl::Status Claimer::WriteOutcomes(Connection& connection) {
  Transaction transaction(connection, context_);
  outcomes_.Lock(connection);
  RETURN_IF_ERROR(outcomes_.Write(transaction, [](const TaskRow&) {}));
  // Another replica may be waiting for the share of a cap that this frees.
  if (pool_->config()->max_running > 0) transaction.hint().queued.insert(pool_->name());
  RETURN_IF_ERROR(transaction.Commit());
  outcomes_.OnCommitted();
  return absl::OkStatus();
}

absl::Status Claimer::ClaimTasks(const Room& room, const Routes& routes, bool writes_outcomes) {
  const Deadline asked = clock_.Now();
  const std::int64_t count = std::min(room.tasks, kMostClaims);
  const std::int64_t free = room.tasks - room.ahead;
  const std::int64_t ended = writes_outcomes ? outcomes_.ready_count() : 0;
  const bool hinted = may_have_tasks_.exchange(false);
  ClaimRequest wanted = {.count = count, .free = free, .quick_handlers = prefetch_.QuickHandlers()};
  const Deadline first_opening = ChooseHandlers(room, *routes, wanted);

  Transaction transaction(connection_, context_);
  if (ended > 0) outcomes_.Lock(connection_);
  RETURN_IF_ERROR(dequeuer_.Prepare());
  wanted.count = pool_->claim_room().Share(MakeOffer(room, routes, wanted),
                                           std::min(count, dequeuer_.known_count()));
  const absl::Cleanup end_claim = [this] { pool_->claim_room().OnClaimEnded(); };
  DispatchDirectClaims();  // They came before any task that is queued now.
  const auto count_end = [this](const TaskRow& task) { dequeuer_.CountEnd(task.request.key); };
  if (ended > 0) RETURN_IF_ERROR(outcomes_.Write(transaction, count_end));
  // A task whose lease was lost can be queued again before its attempt here has stopped.
  ASSIGN_OR_RETURN(Claimed claimed,
                   dequeuer_.ClaimAndCommit(transaction, std::move(wanted), [this](auto number) {
                     return in_pool_.contains(number);
                   }));
  if (ended > 0) outcomes_.OnCommitted();

  const std::int64_t got = std::ssize(claimed.tasks);
  pool_->SetWantsThreads(got > 0 && got >= std::min(free, count));
  const Deadline recheck =
      clock_.After(hinted || got > 0 ? Duration(kRecheckDelay) : kPollInterval);
  next_claim_ = got == count ? asked : std::min({recheck, claimed.try_again_at, first_opening});
  if (got < ended && pool_->config()->max_running > 0)
    context_.announce({.queued = {pool_->name()}});
  if (got > 0) Dispatch(std::move(claimed), free, *routes, asked);
  return absl::OkStatus();
}

// Only in FIFO order, with no limit to count them against, can new tasks be claimed as they come.
ClaimRoom::Offer Claimer::MakeOffer(const Room& room, const Routes& routes,
                                    const ClaimRequest& wanted) const {
  ClaimRoom::Offer offer = {
      .room = room.tasks, .routes = routes, .end = clock_.After(PrefetchWindow::kLongestWait)};
  const std::shared_ptr<const PoolConfig> config = pool_->config();
  if (room.ahead == 0 || config->order != TaskOrder::kFifo || StartLimits::AreSet(*config))
    return offer;
  for (const auto& [name, most] : wanted.handlers) {
    if (wanted.quick_handlers.contains(name) && routes->at(name)->handler->width() == 1)
      offer.handlers.insert(name);
  }
  return offer;
}

void Claimer::DispatchDirectClaims() {
  for (ClaimRoom::Batch& batch : pool_->claim_room().TakeBatches())
    Dispatch({std::move(batch.tasks)}, /*free=*/0, *batch.routes, batch.asked);
}

Task Claimer::EntryOf(const std::shared_ptr<Claim>& claim) const {
  return AttemptEntry{claim, &claim->route(), &claim->task()->request.key, &pool_->dispatcher()};
}

absl::StatusOr<std::vector<Task>> Claimer::Adopt(std::vector<TaskRow> tasks,
                                                 const Pool::Routes& routes, Deadline asked,
                                                 Duration clock_offset) {
  const std::shared_ptr<Lease> lease = shared_.leases.Add(tasks.front().lease, asked);
  std::vector<Task> entries;
  const Lock lock(mutex_);
  if (finished_) return PoolShutDown(pool_->name());
  for (TaskRow& task : tasks) {
    Claim::Terms terms = {.route = routes.at(task.request.handler),
                          .lease = lease,
                          .clock_offset = clock_offset,
                          .on_over = std::bind_front(&Claimer::OnClaimDone, this),
                          .is_resumed = true};
    entries.push_back(EntryOf(adopted_.emplace_back(
        std::make_shared<Claim>(std::move(task), std::move(terms), context_))));
  }
  Wake();
  return entries;
}

void Claimer::Dispatch(Claimed claimed, std::int64_t free, const Pool::Routes& routes,
                       Deadline asked) {
  const Deadline now = clock_.Now();
  const std::shared_ptr<Lease> lease = shared_.leases.Add(claimed.tasks.front().lease, asked);
  {
    const Lock lock(mutex_);
    awaited_ += claimed.tasks.size();
  }
  std::vector<Offering> offers;
  std::vector<std::int64_t> numbers;
  for (TaskRow* const task : WithBatchesTogether(claimed.tasks, routes)) {
    const std::shared_ptr<const Route>& route = routes.at(task->request.handler);
    route->gate->OnStart(now);
    const bool is_ahead = --free < 0;
    const auto claim =
        std::make_shared<Claim>(std::move(*task),
                                Claim::Terms{route, lease, is_ahead, dequeuer_.clock_offset(),
                                             [this](auto over) { OnClaimDone(std::move(over)); }},
                                context_);
    InPool& held = in_pool_[claim->number()];
    held.claim = claim;
    // The remote worker for which it was claimed may have gone.
    if (is_ahead || pool_->remote() != nullptr)
      held.put_back_at = After(PrefetchWindow::kLongestWait, now);
    next_put_back_ = std::min(next_put_back_, held.put_back_at);
    Task entry = EntryOf(claim);
    // Starting late could pass the rate. Dropping the entry puts the task back.
    if (now > claimed.start_by) continue;
    numbers.push_back(claim->number());
    offers.push_back({.task = std::move(entry)});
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
    in_pool_[numbers[i]].ticket =
        offer.task ? executor.ExecuteWhenRoom(std::move(offer.task)) : offer.admission.ticket;
  }
  if (linger_until_ == Deadline()) linger_until_ = clock_.After(kLinger);
}

}  // namespace threadmill::service::postgres
