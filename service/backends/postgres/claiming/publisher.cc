#include "service/backends/postgres/claiming/publisher.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "service/backends/postgres/store/claim_queries.h"
#include "service/backends/postgres/transaction.h"

namespace threadmill::service::postgres {
namespace {

// One transaction stores no more logs after so many bytes, and likewise outputs.
constexpr std::int64_t kMostBytes = 4 * kMiB;
constexpr std::int64_t kLargestChunk = kMiB;

using ByNumber = absl::flat_hash_map<std::int64_t, PublishedClaim*>;

bool HasNews(const OutputExtent& now, const OutputExtent& stored) {
  return now.log_end != stored.log_end || now.progress != stored.progress ||
         now.history != stored.history;
}

class Publication {
 public:
  Publication(Connection& connection, const Context& context)
      : transaction_(connection, context), connection_(connection) {}

  absl::StatusOr<bool> Run(std::span<PublishedClaim*> claims) {
    std::vector<std::int64_t> numbers;
    for (PublishedClaim* each : claims) numbers.push_back(each->claim->number());
    Pending<OutputPlace> watches = LockWatches(connection_, numbers);
    ASSIGN_OR_RETURN(const std::vector<ClaimRow> rows, ReadClaims(connection_, numbers).Get());
    absl::flat_hash_map<std::int64_t, const ClaimRow*> stored;
    for (const ClaimRow& row : rows) stored[row.number] = &row;

    std::vector<PublishedClaim*> standing;
    for (PublishedClaim* each : claims) {
      const ClaimRow* const row = stored[each->claim->number()];
      if (row == nullptr || row->lease != each->claim->task()->lease) {
        each->claim->Stop(StopCause::kLeaseLost);
        continue;
      }
      if (row->is_cancelling) each->claim->Stop(StopCause::kCancelled);
      standing.push_back(by_number_[row->number] = each);
    }
    RETURN_IF_ERROR(StoreLogs(standing));
    ASSIGN_OR_RETURN(const std::vector<OutputPlace> places, watches.Get());
    StoreOutputs(places);
    RETURN_IF_ERROR(transaction_.Commit());
    for (const TaskRow& row : logged_) {
      PublishedClaim& each = *by_number_.at(row.key.number);
      each = {each.claim, true, row.snapshot.output, Clock::now()};
    }
    return has_more_;
  }

 private:
  // Those that have waited longest go first.
  absl::Status StoreLogs(std::vector<PublishedClaim*> claims) {
    std::ranges::sort(claims, {}, &PublishedClaim::published_at);
    std::vector<std::int64_t> numbers;
    std::int64_t bytes = 0;
    for (const PublishedClaim* each : claims) {
      const OutputExtent extent = each->claim->output().extent();
      const bool has_news = each->has_thread_name ? HasNews(extent, each->extent)
                                                  : !each->claim->thread_name().empty();
      if (!has_news || each->claim->run_time()) continue;  // An outcome brings all of it.
      has_more_ = bytes >= kMostBytes;
      if (has_more_) break;
      bytes += std::min(extent.log_end, LogTail::kLimit);
      numbers.push_back(each->claim->number());
    }
    if (numbers.empty()) return absl::OkStatus();

    ASSIGN_OR_RETURN(const std::vector<ClaimRow> rows, LockClaims(connection_, numbers).Get());
    std::vector<std::pair<RowAddress, std::string>> names;
    std::vector<const TaskRow*> tasks;
    for (const ClaimRow& row : rows) {
      const PublishedClaim& each = *by_number_.at(row.number);
      const Claim& claim = *each.claim;
      if (!row.address || row.lease != claim.task()->lease) continue;
      if (!each.has_thread_name) names.emplace_back(*row.address, claim.thread_name());
      TaskRow& task = logged_.emplace_back(TaskRow{claim.task()->key});
      task.snapshot.failure = claim.task()->snapshot.failure;
      task.snapshot.output = claim.output().extent();
      LogTail log = claim.output().ReadLog();
      task.log = std::move(log.bytes);
      task.snapshot.output.log_end = log.end;
      tasks.push_back(&task);
    }
    NameThreads(connection_, names);
    StoreAttempts(connection_, std::move(tasks));
    return absl::OkStatus();
  }

  void StoreOutputs(const std::vector<OutputPlace>& ends) {
    std::int64_t bytes = 0;
    for (OutputPlace place : ends) {
      const auto found = by_number_.find(place.number);
      if (found == by_number_.end()) continue;
      const Claim& claim = *found->second->claim;
      const int restarts = claim.output().extent().attempt;
      const int attempt = claim.first_attempt_number() + restarts;
      if (place.attempt != attempt) place = {place.number, attempt, 0};
      while (true) {
        const std::string chunk =
            claim.output().Read(restarts, place.first_byte, kLargestChunk).value_or("");
        if (chunk.empty()) break;
        has_more_ |= bytes >= kMostBytes;
        if (bytes >= kMostBytes) break;
        AppendChunk(connection_, place, chunk);
        place.first_byte += std::ssize(chunk);
        bytes += std::ssize(chunk);
      }
      transaction_.hint().changed.push_back(place.number);
    }
  }

  Transaction transaction_;
  Connection& connection_;
  ByNumber by_number_;  // The claims that still stand.
  std::deque<TaskRow> logged_;
  bool has_more_ = false;
};

}  // namespace

absl::StatusOr<bool> CheckAndPublish(std::span<PublishedClaim*> claims, Connection& connection,
                                     const Context& context) {
  return Publication(connection, context).Run(claims);
}

}  // namespace threadmill::service::postgres
