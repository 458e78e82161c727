#include "service/backends/postgres/admission.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/container/flat_hash_set.h"

namespace threadmill::service::postgres {
namespace {

// What a pool holds, as far as the limits on `tasks` need.
struct Occupancy {
  CountsByClient counts;
  std::map<std::string, std::int64_t> queued_by_key = {};
  std::set<ScopedRequestId> request_ids = {};
};

std::int64_t CountQueued(const CountsByClient& by_client) {
  std::int64_t queued = 0;
  for (const auto& [client, counts] : by_client) queued += counts.queued;
  return queued;
}

absl::StatusOr<Occupancy> ReadOccupancy(Transaction& transaction, const QueueLimits& limits,
                                        std::span<const NewTask> tasks) {
  Connection& connection = transaction.connection();
  const std::int64_t key_capacity = limits.config.HighestKeyLimits().max_queued;
  std::int64_t least_capacity = kNoLimit;
  std::vector<std::string> ids;
  std::set<std::string> keys;
  for (const NewTask& task : tasks) {
    if (!task.request->request_id.empty()) ids.push_back(task.request->request_id);
    const std::int64_t capacity = limits.config.LimitsOf(task.request->key).max_queued;
    if (capacity == 0) continue;
    keys.insert(task.request->key);
    least_capacity = std::min(least_capacity, capacity);
  }
  Pending<CountShard> shards = ReadCounts(connection, limits.pool);
  Occupancy held = {transaction.counts(limits.pool)};
  if (!ids.empty()) {
    ASSIGN_OR_RETURN(std::vector<RequestIdRow> known, ReadRequestIds(connection, ids).Get());
    for (RequestIdRow& row : known) held.request_ids.insert(std::move(row.request_id));
  }
  ASSIGN_OR_RETURN(const std::vector<CountShard> stored, shards.Get());
  for (const auto& [client, shard] : stored) held.counts[client] += shard;
  // No key can be full in a pool that holds fewer tasks than one key may.
  if (CountQueued(held.counts) + std::ssize(tasks) > least_capacity) {
    const std::vector<std::string> listed(keys.begin(), keys.end());
    ASSIGN_OR_RETURN(const auto counts,
                     CountQueuedByKey(connection, limits.pool, listed, key_capacity).Get());
    held.queued_by_key.insert(counts.begin(), counts.end());
  }
  return held;
}

TaskState FirstState(const Request& request) {
  return request.delay > Duration() ? TaskState::kScheduled : TaskState::kQueued;
}

void CountAdmitted(Transaction& transaction, const std::string& pool, const Request& request) {
  transaction.counts(pool)[request.client()].Add(FirstState(request), 1, request.size());
  const Duration wait = request.delay > Duration() ? request.delay : request.queue_timeout;
  Hint& hint = transaction.hint();
  if (wait > Duration()) hint.due = std::min(hint.due, After(wait));
}

}  // namespace

absl::Status RequestIdIsBusy() {
  return Refuse(Reason::kStoreUnavailable,
                "this request_id belongs to a transaction that is still open, or to a task that "
                "has just been evicted; try again");
}

absl::Status QueueLimits::Check(const Request& request, const CountsByClient& held,
                                std::int64_t key_queued) const {
  const std::int64_t max_queued = config.LimitsOf(request.key).max_queued;
  if (request.delay == Duration() && RoomUnder(max_queued, key_queued) == 0)
    return KeyFull(pool, request.key, max_queued);
  if (request.client().empty()) return CheckWhole(request, held);
  const auto own = held.find(request.client());
  return CheckShare(request, own == held.end() ? Counts() : own->second);
}

absl::Status QueueLimits::CheckShare(const Request& request, const Counts& own) const {
  const std::string& client = request.client();
  if (request.delay == Duration()) {
    if (own.queued >= config.QueueShareOf(client))
      return QueueShareFull(pool, client, config.QueueShareOf(client));
    if (config.max_queue_delay > Duration() &&
        own.queued >= config.SheddingShareOf(client, shedding_depth))
      return QueueDelay(pool, config.max_queue_delay);
  }
  return Budget::CheckShare(own.unfinished(), request.size(), limits, config.shares, client);
}

absl::Status QueueLimits::CheckWhole(const Request& request,
                                     const CountsByClient& by_client) const {
  Counts held;
  std::int64_t exempt = 0;  // Delays, retries and forks can take a client past its share.
  for (const auto& [client, counts] : by_client) {
    held += counts;
    if (!client.empty())
      exempt += std::max<std::int64_t>(counts.queued - config.QueueShareOf(client), 0);
  }
  if (request.delay == Duration()) {
    if (config.queue_capacity != kUnbounded && held.queued - exempt >= config.queue_capacity) {
      return Refuse(Reason::kPoolFull, "pool \"", pool,
                    "\" is full: the queue that its replicas share is at its capacity, ",
                    config.queue_capacity);
    }
    if (config.max_queue_delay > Duration() && held.queued >= shedding_depth)
      return QueueDelay(pool, config.max_queue_delay);
  }
  if (Budget::CheckRoom(held.unfinished(), request.size(), limits).ok()) return absl::OkStatus();
  return Refuse(Reason::kPendingLimit, "the unfinished tasks of pool \"", pool,
                "\" would pass limits.pending_count, ", limits.pending_count,
                ", or limits.pending_size, ", limits.pending_size);
}

absl::StatusOr<std::vector<absl::Status>> AdmitTasks(Transaction& transaction,
                                                     const QueueLimits& limits,
                                                     std::span<NewTask> tasks,
                                                     DirectClaim* direct) {
  Connection& connection = transaction.connection();
  transaction.LockQueue(limits.pool);
  Pending<std::int64_t> drawn = DrawNumbers(connection, std::ssize(tasks));
  ASSIGN_OR_RETURN(Occupancy held, ReadOccupancy(transaction, limits, tasks));
  ASSIGN_OR_RETURN(const std::vector<std::int64_t> numbers, drawn.Get());

  const std::int64_t queued = CountQueued(held.counts);
  std::vector<absl::Status> verdicts;
  std::vector<const NewTask*> named;
  for (NewTask& task : tasks) {
    const Request& request = *task.request;
    task.number = numbers.at(verdicts.size());
    std::int64_t& key_queued = held.queued_by_key[request.key];
    verdicts.push_back(!request.request_id.empty() &&
                               held.request_ids.contains(ScopedRequestId::Of(request))
                           ? RequestIdIsBusy()
                           : limits.Check(request, held.counts, key_queued));
    if (!verdicts.back().ok()) continue;
    held.counts[request.client()].Add(FirstState(request), 1, request.size());
    key_queued += request.delay == Duration() ? 1 : 0;
    if (request.request_id.empty()) continue;
    held.request_ids.insert(ScopedRequestId::Of(request));
    named.push_back(&task);
  }
  absl::flat_hash_set<std::int64_t> with_ids;
  if (!named.empty()) {
    ASSIGN_OR_RETURN(const std::vector<std::int64_t> taken,
                     TakeRequestIds(connection, named).Get());
    with_ids.insert(taken.begin(), taken.end());
  }

  std::vector<const NewTask*> admitted;
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    const Request& request = *tasks[i].request;
    if (!request.request_id.empty() && !with_ids.contains(tasks[i].number))
      verdicts[i].Update(RequestIdIsBusy());
    if (!verdicts[i].ok()) continue;
    admitted.push_back(&tasks[i]);
    CountAdmitted(transaction, limits.pool, request);
  }
  const std::size_t claimed = direct != nullptr ? direct->Insert(transaction, admitted, queued) : 0;
  if (admitted.size() == claimed) return verdicts;
  InsertTasks(connection, limits.pool, limits.config.order == TaskOrder::kFair,
              std::span(admitted).subspan(claimed));
  transaction.hint().queued.insert(limits.pool);
  return verdicts;
}

absl::Status StoreAdmitted(Transaction& transaction, const Pool& pool, std::span<NewTask> tasks) {
  Connection& connection = transaction.connection();
  transaction.LockQueue(pool.name());
  ASSIGN_OR_RETURN(const std::vector<std::int64_t> numbers,
                   DrawNumbers(connection, std::ssize(tasks)).Get());
  std::vector<const NewTask*> admitted;
  for (NewTask& task : tasks) {
    task.number = numbers.at(admitted.size());
    admitted.push_back(&task);
    CountAdmitted(transaction, pool.name(), *task.request);
  }
  InsertTasks(connection, pool.name(), pool.config()->order == TaskOrder::kFair, admitted);
  transaction.hint().queued.insert(pool.name());
  return absl::OkStatus();
}

absl::StatusOr<JobStore::Made> AdmitOwnTasks(Transaction& transaction, const Pool& pool,
                                             const Route& route,
                                             std::span<const Request> requests) {
  std::vector<NewTask> tasks;
  for (const Request& request : requests) tasks.push_back({&request, route.follow_up != nullptr});
  const std::shared_ptr<const PoolConfig> config = pool.config();
  ASSIGN_OR_RETURN(const std::vector<absl::Status> verdicts,
                   AdmitTasks(transaction, {pool.name(), *config, route.limits}, tasks));
  ASSIGN_OR_RETURN(const absl::Time now, transaction.Now());
  JobStore::Made made(verdicts.size());
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (verdicts[i].ok()) {
      made[i] = MadeTask{TaskKey{tasks[i].number, now}.ToId(), now};
    } else {
      made[i] = verdicts[i];
    }
  }
  return made;
}

}  // namespace threadmill::service::postgres
