#include "service/backends/postgres/reruns.h"

#include <map>
#include <vector>

#include "absl/strings/substitute.h"
#include "service/backends/postgres/calls/request_batcher.h"
#include "service/backends/postgres/store/selection_scan.h"

namespace threadmill::service::postgres {
namespace {

constexpr std::int64_t kRerunStretch = 10'000;

constexpr const char* kMayRerun = R"(number BETWEEN @first AND @last AND $0
  AND (state > {SUCCEEDED} AND was_rerun IS NULL) IS TRUE)";

constexpr const char* kCountReruns = R"(
SELECT handler, payload IS NOT NULL, count(*) FROM threadmill_tasks WHERE $0 GROUP BY 1, 2)";

// Other submissions to the pool wait for each batch, so it is small.
constexpr const char* kReadReruns = R"(
SELECT {TASK_COLUMNS}, {REQUEST_COLUMNS} FROM threadmill_tasks WHERE number = ANY (ARRAY(
  SELECT number FROM (
    SELECT number, sum(size) OVER (ORDER BY number) - size AS before FROM threadmill_tasks
    WHERE $0 AND number > @past AND (handler = @own_handler AND payload IS NOT NULL) IS TRUE
    ORDER BY number LIMIT 512) AS batch
  WHERE before < 8388608))
ORDER BY number)";

constexpr const char* kMarkRerun =
    "UPDATE threadmill_tasks SET was_rerun = true WHERE number = ANY (@numbers)";

class Rerunner {
 public:
  Rerunner(const TaskSelection& selection, const Context& context, RerunResult& result)
      : context_(context), result_(result), scan_({selection}, kRerunStretch) {}

  absl::Status Run(bool count_only) {
    while (true) {
      ASSIGN_OR_RETURN(const bool has_more, scan_.Next(connection_));
      if (!has_more) return absl::OkStatus();
      ASSIGN_OR_RETURN(const Rows groups, connection_.Run(count_sql_.c_str(), scan_.arguments()));
      for (Row group : groups) {
        const std::string handler = group.Bytes();
        const bool has_request = group.Integer() != 0;
        const std::int64_t count = group.Integer();
        if (!has_request) result_.Refuse(RequestNotKept(), count);
        if (has_request && count_only) result_.count += count;
        if (has_request && !count_only) RETURN_IF_ERROR(RunHandler(handler, count));
      }
    }
  }

 private:
  absl::Status RunHandler(const std::string& handler, std::int64_t left) {
    const auto destination = FindRoute(context_.replica.Get()->pools, handler);
    absl::Status& refusal = refusals_.try_emplace(handler, destination.status()).first->second;
    for (std::int64_t past = 0; left > 0 && refusal.ok() && destination.ok();) {
      ASSIGN_OR_RETURN(const std::int64_t read,
                       RunBatch(handler, *destination->first, destination->second, past, refusal));
      left = read == 0 ? 0 : left - read;
    }
    if (left > 0) result_.Refuse(refusal.ok() ? destination.status() : refusal, left);
    return absl::OkStatus();
  }

  // Returns how many it read, and moves `past` on. It sets `no_room` if the rest would be refused.
  absl::StatusOr<std::int64_t> RunBatch(const std::string& handler, Pool& pool,
                                        const std::shared_ptr<const Route>& route,
                                        std::int64_t& past, absl::Status& no_room) {
    Arguments arguments = scan_.arguments();
    arguments.insert(arguments.end(), {{"past", Bigint(past)}, {"own_handler", Text(handler)}});
    connection_.BeginLocked(LockKind::kReruns, handler);
    ASSIGN_OR_RETURN(const Rows rows, connection_.Run(read_sql_.c_str(), std::move(arguments)));
    std::vector<Request> requests;
    std::vector<std::int64_t> numbers;
    for (Row row : rows) {
      TaskRow task = TaskRow::Read(row);
      task.ReadRequest(row);
      past = task.key.number;
      const absl::Status fits = route->CheckStored(task.request);
      result_.Refuse(fits, fits.ok() ? 0 : 1);
      if (!fits.ok()) continue;
      numbers.push_back(past);
      requests.push_back(AsRerun(std::move(task.request), task.key.ToId()));
    }
    ASSIGN_OR_RETURN(const auto made,
                     InsertOwn(std::move(requests), pool, route, connection_, context_.budget));
    for (std::size_t i = 0; i < made.size(); ++i) {
      if (made[i].ok()) continue;
      numbers[i] = 0;
      if (ReasonOf(made[i].status()) != Reason::kKeyFull) no_room = made[i].status();
    }
    connection_.RunAfterNext(kMarkRerun, {{"numbers", Bigints(numbers)}});
    RETURN_IF_ERROR(connection_.Commit());
    for (const absl::StatusOr<MadeTask>& task : made) result_.Add(task);
    context_.announce({.queued = {pool.name()}});
    return rows.size();
  }

  const Context& context_;
  RerunResult& result_;
  SelectionScan scan_;
  const std::string condition_ = absl::Substitute(kMayRerun, SelectionScan::kMatches);
  const std::string count_sql_ = absl::Substitute(kCountReruns, condition_);
  const std::string read_sql_ = absl::Substitute(kReadReruns, condition_);
  Connection connection_{context_.config.url, "bulk"};
  std::map<std::string, absl::Status> refusals_;  // By handler, for all the rest.
};

}  // namespace

absl::Status RerunStored(const TaskSelection& selection, bool count_only, const Context& context,
                         RerunResult& result) {
  if (Rerunner(selection, context, result).Run(count_only).ok()) return absl::OkStatus();
  return StoreUnavailable("some tasks may have been run again, and a repeat is safe");
}

}  // namespace threadmill::service::postgres
