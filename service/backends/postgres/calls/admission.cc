// Committing many submissions at once.
#include <limits>
#include <map>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_replace.h"
#include "service/backends/postgres/calls/queue_limits.h"
#include "service/backends/postgres/calls/request_batcher.h"
#include "service/backends/postgres/durable_pool.h"
#include "service/base/text.h"

namespace threadmill::service::postgres {
namespace {

// One statement takes no more after this many, or this many bytes.
constexpr std::size_t kMostSubmissions = 512;
constexpr std::int64_t kMostRequestBytes = 8 * kMiB;

// The pool's lock makes the count exact. Payloads are picked by index only at the end, so that the
// steps before need not copy them. It gives each submission's `Fit` and number, and the time.
constexpr const char* kAdmit = R"(
WITH item AS (
  SELECT *, CASE WHEN @is_fair = 1 THEN threadmill_key_rank(@pool, key) ELSE priority_rank END AS rank,
            CASE WHEN request_id <> '' THEN
              (SELECT true FROM threadmill_tasks t WHERE t.request_id = i.request_id)
            END IS NULL AS is_new
  FROM unnest(@request_ids, @keys, @ranks, @delays, @timeouts, @queue_timeouts, @sizes, @worths)
    WITH ORDINALITY AS i (request_id, key, priority_rank, delay, timeout, queue_timeout, size, worth, n)
), held AS MATERIALIZED (
  SELECT * FROM threadmill_lock_pool(@pool)
), keyed AS (
  {KEY_CHECK}
), fitted AS (
  SELECT keyed.*, is_new AND key_fits AND (delay > 0 OR (SELECT queued FROM held) +
    count(*) FILTER (WHERE is_new AND key_fits AND delay = 0) OVER (ORDER BY n) <= @capacity) AS fits
  FROM keyed
), judged AS (
  SELECT *, CASE
    WHEN NOT is_new THEN 'repeat'
    WHEN NOT key_fits THEN 'key full'
    WHEN NOT fits THEN 'full'
    WHEN (SELECT pending FROM held) + count(*) FILTER (WHERE fits) OVER so_far > @pending_count OR
         (SELECT pending_bytes FROM held) + sum(size) FILTER (WHERE fits) OVER so_far
           > @pending_size THEN 'past limit'
    ELSE 'admitted' END AS verdict
  FROM fitted WINDOW so_far AS (ORDER BY n)
), numbered AS MATERIALIZED (
  SELECT *, CASE WHEN verdict = 'admitted' THEN nextval('threadmill_numbers') END AS number
  FROM judged
), inserted AS (
  INSERT INTO threadmill_tasks (number, pool, rank, place, state, alarm, timeout_us,
    queue_timeout_us, size, worth, key, request_id, handler, fingerprint, params, payload,
    rerun_of, traceparent, owes_follow_up)
  SELECT number, @pool, rank, number * @direction,
    CASE WHEN delay > 0 THEN {SCHEDULED} ELSE {QUEUED} END,
    now() + coalesce(nullif(delay, 0), nullif(queue_timeout, 0)) * interval '1 microsecond',
    timeout, queue_timeout, size, worth, nullif(key, ''), nullif(request_id, ''),
    encode(@handlers[n], 'escape'),
    nullif(@fingerprints[n], ''), coalesce(@params[n], ''), @payloads[n],
    nullif(encode(@rerun_ofs[n], 'escape'), ''), nullif(encode(@traceparents[n], 'escape'), ''),
    nullif(@follow_ups[n] = 1, false)
  FROM numbered WHERE verdict = 'admitted'
  ON CONFLICT (request_id) WHERE request_id IS NOT NULL DO NOTHING
  RETURNING number, request_id
)
SELECT array_position(ARRAY['repeat', 'key full', 'full', 'past limit'],
    CASE WHEN verdict = 'admitted' AND request_id <> '' AND
              number NOT IN (SELECT number FROM inserted WHERE request_id IS NOT NULL)
         THEN 'repeat' ELSE verdict END), number, now()
FROM numbered ORDER BY n)";

// No key can be full in a pool that holds fewer tasks than one key may.
constexpr const char* kCheckKeys = R"(
  WITH counted AS MATERIALIZED (
    SELECT rank, CASE WHEN (SELECT queued FROM held) + count(*) > @key_capacity
                      THEN threadmill_count_key(rank, @key_capacity) ELSE 0 END AS queued
    FROM item GROUP BY rank)
  SELECT item.*, delay > 0 OR queued + count(*) FILTER (WHERE is_new AND delay = 0)
                              OVER (PARTITION BY rank ORDER BY n) <= @key_capacity AS key_fits
  FROM item JOIN counted USING (rank))";

const char* AdmitStatement(bool checks_keys) {
  static const std::string kPlain =
      absl::StrReplaceAll(kAdmit, {{"{KEY_CHECK}", "SELECT *, true AS key_fits FROM item"}});
  static const std::string kChecking = absl::StrReplaceAll(kAdmit, {{"{KEY_CHECK}", kCheckKeys}});
  return (checks_keys ? kChecking : kPlain).c_str();
}

constexpr const char* kFindRepeats = R"(
SELECT {TASK_COLUMNS}, {SMALL_RESULT}, fingerprint FROM threadmill_tasks
WHERE request_id = ANY (@request_ids))";

using Batch = std::vector<Submission*>;

using Fit = QueueLimits::Fit;

absl::StatusOr<Rows> Insert(const Batch& batch, const PoolConfig& settings,
                            const QueueLimits& limits, Connection& connection) {
  const bool by_priority = settings.order == TaskOrder::kPriority;
  const auto numbers = [&batch](auto field) {
    return Bigints(batch, [&](const Submission* item) { return field(item->request); });
  };
  const auto span = [&](Duration Request::* field) {
    return numbers([field](const Request& request) { return Microseconds(request.*field); });
  };
  const auto bytes = [&batch](std::string Request::* field) {
    return Byteas(batch, [field](const Submission* item) -> auto& { return item->request.*field; });
  };
  const auto rank = [&](const Request& r) { return by_priority ? -std::int64_t{r.priority} : 0; };
  const auto worth = [](const Request& r) { return static_cast<int>(EvictionOrderOf(r)); };
  const auto params = [](const Submission* item) { return EncodeParams(item->request.params); };
  return connection.Run(
      AdmitStatement(settings.key_max_queued > 0),
      {{"pool", Text(limits.pool)},
       {"capacity", Bigint(limits.capacity)},
       {"key_capacity", Bigint(limits.key_capacity)},
       {"is_fair", Bigint(settings.order == TaskOrder::kFair ? 1 : 0)},
       {"keys", bytes(&Request::key)},
       {"pending_count", Bigint(limits.limits.pending_count)},
       {"pending_size", Bigint(limits.limits.pending_size)},
       {"direction", Bigint(settings.order == TaskOrder::kLifo ? -1 : 1)},
       {"request_ids", bytes(&Request::request_id)},
       {"ranks", numbers(rank)},
       {"delays", span(&Request::delay)},
       {"timeouts", span(&Request::timeout)},
       {"queue_timeouts", span(&Request::queue_timeout)},
       {"sizes", numbers(std::mem_fn(&Request::size))},
       {"worths", numbers(worth)},
       {"handlers", bytes(&Request::handler)},
       {"fingerprints", SparseByteas(batch, std::mem_fn(&Submission::fingerprint))},
       {"params", SparseByteas(batch, params)},
       {"rerun_ofs", SparseByteas(batch,
                                  [](auto* item) {
                                    return item->request.origin ? item->request.origin->rerun_of
                                                                : "";
                                  })},
       {"traceparents", SparseByteas(batch,
                                     [](auto* item) {
                                       const std::optional<TraceContext> trace =
                                           item->request.trace();
                                       return trace ? trace->ToString() : "";
                                     })},
       {"follow_ups", Bigints(batch, [](auto* item) { return item->route->follow_up ? 1 : 0; })},
       {"payloads", bytes(&Request::payload)}});
}

struct Admitter {
  void AdmitToPool(const Batch& all) {
    for (auto next = all.begin(); next != all.end();) {
      Batch batch;
      std::int64_t bytes = 0;
      // A repeat must wait for the next statement, which can see what it repeats.
      absl::flat_hash_set<std::string_view> request_ids;
      for (; next != all.end() && batch.size() < kMostSubmissions && bytes < kMostRequestBytes;
           ++next) {
        const Request& request = (*next)->request;
        if (!request.request_id.empty() && !request_ids.insert(request.request_id).second) break;
        bytes += request.size();
        batch.push_back(*next);
      }
      Commit(batch);
    }
  }

  // For those that were not admitted.
  void AnswerUnadmitted(const Batch& batch) {
    std::vector<std::string> request_ids;
    for (const Submission* item : batch) {
      if (!item->request.request_id.empty()) request_ids.push_back(item->request.request_id);
    }
    const absl::StatusOr<Rows> rows =
        request_ids.empty() ? Rows(nullptr)
                            : connection.Run(kFindRepeats, {{"request_ids", Byteas(request_ids)}});
    std::map<std::string, Original> originals;
    for (int i = 0; rows.ok() && i < rows->size(); ++i) {
      Row row = (*rows)[i];
      const std::shared_ptr<TaskRow> task = TaskRow::ReadWithResult(row);
      originals[task->request.request_id] = {task, row.Bytes()};
    }
    for (Submission* item : batch) {
      if (!rows.ok() && item->route) item->refusal = StoreUnavailable();
      Answer(*item, originals[item->request.request_id]);
    }
  }

  struct Original {
    std::shared_ptr<const TaskRow> task;
    std::string fingerprint;
  };

  void Commit(const Batch& batch) {
    if (!connection.Open().ok()) {
      for (Submission* item : batch) item->task->Refuse(StoreUnavailable());
      return;
    }
    auto& pool = static_cast<DurablePool&>(*batch.front()->pool);
    const std::shared_ptr<const PoolConfig> settings = pool.config();
    const QueueLimits limits(*settings, *batch.front()->route,
                             pool.shared_queue().Get()->shedding_depth);
    const absl::StatusOr<Rows> rows = Insert(batch, *settings, limits, connection);
    if (!rows.ok()) {
      const absl::Status refusal = StoreUnavailable(
          "the task may or may not have been stored, and a repeat with a request_id is safe");
      for (Submission* item : batch) item->task->Refuse(refusal, /*may_be_stored=*/true);
      return;
    }
    Batch rest;
    for (int i = 0; i < rows->size(); ++i) {
      Row row = (*rows)[i];
      if (const auto fit = static_cast<Fit>(row.Integer()); fit == Fit::kAdmitted) {
        Acknowledge(*batch[i], {.number = row.Integer(), .create_time = *row.Time()});
      } else {
        batch[i]->refusal = limits.Explain(fit, batch[i]->request.key);
        rest.push_back(batch[i]);
      }
    }
    if (rest.size() < batch.size()) context.announce({.queued = {pool.name()}});
    AnswerUnadmitted(rest);
  }

  void Acknowledge(Submission& item, TaskKey key) {
    const Request& request = item.request;
    const bool delayed = request.delay > Duration();
    const Duration alarm = delayed ? request.delay : request.queue_timeout;
    if (alarm > Duration()) context.announce({.alarm = After(alarm)});
    item.charge = {};
    waiters.Add(
        item.task,
        std::make_shared<TaskRow>(TaskRow{
            .key = key,
            .pool = item.pool->name(),
            .request = {.handler = request.handler,
                        .request_id = request.request_id,
                        .key = request.key,
                        .origin = request.origin},
            .snapshot = {.state = delayed ? TaskState::kScheduled : TaskState::kQueued,
                         .due_time =
                             delayed ? std::optional(key.create_time +
                                                     absl::FromChrono(
                                                         std::chrono::nanoseconds(request.delay)))
                                     : std::nullopt},
        }));
  }

  void Answer(Submission& item, const Original& original) {
    item.charge = {};
    if (!original.task) {
      item.task->Refuse(item.pool ? item.pool->CountRefusal(item.refusal) : item.refusal);
    } else if (original.fingerprint == item.fingerprint) {
      waiters.Add(item.task, original.task);
    } else {
      item.task->Refuse(RequestIdReused(item.request.request_id, original.task->key.ToId()));
    }
  }

  Connection& connection;
  WaiterTable& waiters;
  const Context& context;
};

}  // namespace

absl::StatusOr<std::vector<absl::StatusOr<MadeTask>>> InsertOwn(
    std::vector<Request> requests, Pool& pool, const std::shared_ptr<const Route>& route,
    Connection& connection, Budget& budget) {
  std::vector<absl::StatusOr<MadeTask>> made;
  const std::shared_ptr<const PoolConfig> settings = pool.config();
  std::vector<Submission> submissions;
  const bool is_running = pool.is_running();
  for (Request& request : requests) {
    if (!is_running) {
      made.emplace_back(PoolShutDown(pool.name()));
    } else if (settings->durable) {
      submissions.push_back({.request = std::move(request), .charge = {}, .route = route});
    } else if (const auto task = pool.SubmitIfRoom(std::move(request), route, budget); task.ok()) {
      made.emplace_back(MadeTask{(*task)->id(), (*task)->create_time()});
    } else {
      made.emplace_back(task.status());
    }
  }
  if (submissions.empty()) return made;
  Batch batch;
  for (Submission& item : submissions) batch.push_back(&item);
  const QueueLimits limits(*settings, *route, kNoLimit);
  ASSIGN_OR_RETURN(const Rows rows, Insert(batch, *settings, limits, connection));
  for (int i = 0; i < rows.size(); ++i) {
    Row row = rows[i];
    if (const auto fit = static_cast<Fit>(row.Integer()); fit != Fit::kAdmitted) {
      made.emplace_back(limits.Explain(fit, batch[i]->request.key));
      continue;
    }
    const TaskKey key = {.number = row.Integer(), .create_time = *row.Time()};
    made.emplace_back(MadeTask{key.ToId(), key.create_time});
  }
  return made;
}

void Admit(std::span<Submission> submissions, Connection& connection, WaiterTable& waiters,
           const Context& context) {
  std::map<const Pool*, Batch> by_pool;
  Batch only_repeats;
  for (Submission& item : submissions) {
    if (!item.request.request_id.empty()) item.fingerprint = Fingerprint(item.request, Sha256);
    (item.route ? by_pool[item.pool.get()] : only_repeats).push_back(&item);
  }
  Admitter admitter = {connection, waiters, context};
  for (const auto& [pool, batch] : by_pool) admitter.AdmitToPool(batch);
  admitter.AnswerUnadmitted(only_repeats);
}

}  // namespace threadmill::service::postgres
