#include "service/backends/postgres/calls/submissions.h"

#include <map>
#include <vector>

#include "service/backends/postgres/admission.h"
#include "service/backends/postgres/durable_pool.h"
#include "service/base/text.h"

namespace threadmill::service::postgres {
namespace {

// One transaction takes no more after this many, or this many bytes.
constexpr std::size_t kMostSubmissions = 1024;
constexpr std::int64_t kMostRequestBytes = 8 * kMiB;

using Batch = std::vector<Submission*>;

std::shared_ptr<TaskRow> AsAdmitted(const Submission& item, TaskKey key) {
  const Request& request = item.request;
  auto row = std::make_shared<TaskRow>();
  row->key = key;
  row->pool = item.pool->name();
  row->request = {.handler = request.handler,
                  .request_id = request.request_id,
                  .key = request.key,
                  .origin = request.origin};
  row->request.SetClient(request.client());
  if (request.delay > Duration()) {
    row->snapshot.state = TaskState::kScheduled;
    row->snapshot.due_time = key.create_time + absl::FromChrono(request.delay);
  }
  return row;
}

struct Admitter {
  // For submissions to one pool. It adds those that it does not admit to `unadmitted`.
  void Commit(const Batch& batch) {
    auto& pool = static_cast<DurablePool&>(*batch.front()->pool);
    const std::shared_ptr<const PoolConfig> config = pool.config();
    const QueueLimits limits = {pool.name(), *config, batch.front()->route->limits,
                                pool.shared_queue().Get()->shedding_depth};
    std::vector<NewTask> tasks;
    for (const Submission* item : batch)
      tasks.push_back({&item->request, item->route->follow_up != nullptr, item->fingerprint});

    DirectClaim direct(pool.claim_room(), pool.name(), context);
    const bool may_claim = pool.is_running() && !config->paused;
    Transaction transaction(connection, context);
    const auto verdicts = AdmitTasks(transaction, limits, tasks, may_claim ? &direct : nullptr);
    if (!verdicts.ok()) {
      for (Submission* item : batch) item->task->Refuse(StoreUnavailable());
      return;
    }
    const absl::Time now = *transaction.Now();
    const bool is_committed = transaction.Commit().ok();
    direct.Finish(is_committed);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      Submission& item = *batch[i];
      item.charge = {};
      item.refusal = (*verdicts)[i];
      if (!item.refusal.ok()) {
        unadmitted.push_back(&item);
      } else if (is_committed) {
        waiters.Add(item.task, AsAdmitted(item, {tasks[i].number, now}));
      } else {
        item.task->Refuse(
            StoreUnavailable(
                "the task may or may not have been stored, and a repeat with a request_id is safe"),
            /*may_be_stored=*/true);
      }
    }
  }

  void AnswerUnadmitted() {
    std::vector<std::string> ids;
    for (const Submission* item : unadmitted) {
      if (!item->request.request_id.empty()) ids.push_back(item->request.request_id);
    }
    const auto rows =
        ids.empty() ? std::vector<RequestIdRow>() : ReadRequestIds(connection, ids).Get();
    std::map<ScopedRequestId, RequestIdRow> originals;
    for (const RequestIdRow& row : rows.value_or(std::vector<RequestIdRow>()))
      originals.emplace(row.request_id, row);

    std::vector<Lookup> repeats;
    for (Submission* item : unadmitted) {
      item->charge = {};
      const auto found = originals.find(ScopedRequestId::Of(item->request));
      if (!rows.ok() && item->route) {
        item->task->Refuse(StoreUnavailable());
      } else if (found == originals.end()) {
        item->task->Refuse(item->pool ? item->pool->CountRefusal(item->refusal) : item->refusal);
      } else if (const RequestIdRow& original = found->second;
                 original.fingerprint.value_or(item->fingerprint) == item->fingerprint) {
        repeats.push_back({item->task, original.key, /*is_repeat=*/true});
      } else {
        item->task->Refuse(RequestIdReused(original.request_id.id, original.key.ToId()));
      }
    }
    waiters.Load(repeats);
  }

  Connection& connection;
  WaiterTable& waiters;
  const Context& context;
  Batch unadmitted = {};
};

}  // namespace

void AnswerSubmissions(std::span<Submission> submissions, Connection& connection,
                       WaiterTable& waiters, const Context& context) {
  Admitter admitter = {connection, waiters, context};
  std::map<const Pool*, std::pair<Batch, std::int64_t>> by_pool;
  for (Submission& item : submissions) {
    if (!item.request.request_id.empty()) item.fingerprint = Fingerprint(item.request, Sha256);
    if (!item.route) {
      admitter.unadmitted.push_back(&item);
      continue;
    }
    auto& [batch, bytes] = by_pool[item.pool.get()];
    batch.push_back(&item);
    bytes += item.request.size();
    if (batch.size() < kMostSubmissions && bytes < kMostRequestBytes) continue;
    admitter.Commit(batch);
    by_pool.erase(item.pool.get());
  }
  for (const auto& [pool, waiting] : by_pool) admitter.Commit(waiting.first);
  admitter.AnswerUnadmitted();
}

}  // namespace threadmill::service::postgres
