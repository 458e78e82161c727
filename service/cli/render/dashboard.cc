#include "service/cli/render/dashboard.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "service/base/units.h"
#include "service/cli/render/console.h"
#include "service/cli/render/describe.h"

namespace threadmill::service {
namespace {

constexpr int kFiguresWidth = 36;
constexpr int kPeakWidth = 12;
constexpr std::size_t kMostSamples = 512;

// The newest samples that fit, newest on the right. Only zero gets the lowest bar, and the
// highest stands for `scale`, or for the peak if that is more.
std::string Chart(const char* name, const std::string& figures, const std::deque<double>& series,
                  double scale, int columns) {
  static constexpr std::array kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string line = absl::StrFormat("  %-9s%-*s", name, kFiguresWidth - 11, figures);
  const int width = columns - static_cast<int>(line.size()) - kPeakWidth;
  const int count = std::min(width, static_cast<int>(series.size()));
  if (count <= 0) return line;
  const double peak = *std::max_element(series.end() - count, series.end());
  line.append(width - count, ' ');
  line += "\x1b[36m";
  for (auto sample = series.end() - count; sample != series.end(); ++sample) {
    const double share = *sample > 0 ? *sample / std::max(scale, peak) : 0;
    line += kBars.at(static_cast<std::size_t>(std::ceil(share * (kBars.size() - 1))));
  }
  return line + "\x1b[m peak " + Rounded(peak);
}

// Only for a pool whose threads run several tasks each.
std::string DescribeWidth(const v1::PoolStats& pool) {
  std::string text;
  if (pool.batch_count() > 0 || pool.running_task_count() > pool.active_count()) {
    absl::StrAppend(&text, "  ", pool.running_task_count(), " running");
  }
  if (pool.batch_count() == 0) return text;
  const double mean =
      static_cast<double>(pool.batched_task_count()) / static_cast<double>(pool.batch_count());
  return absl::StrCat(text, "  ", Rounded(mean), " a batch");
}

// The first few; `worker list` has them all.
std::vector<std::string> DescribeRemoteWorkers(const v1::PoolStats& pool) {
  constexpr int kMostShown = 5;
  std::vector<std::string> lines;
  for (const v1::Worker& worker : pool.workers()) {
    if (!IsRemoteWorker(worker)) break;
    if (std::ssize(lines) == kMostShown) {
      lines.push_back(absl::StrCat("  worker   and ", pool.workers_size() - kMostShown, " more"));
      break;
    }
    lines.push_back("  worker   " + OneLine(absl::StrCat(
                                        LoadOf(worker), " running on ", worker.host(), ", version ",
                                        worker.version().empty() ? "unknown" : worker.version(),
                                        worker.ready() ? "" : ", not ready")));
  }
  return lines;
}

}  // namespace

void Dashboard::Add(const v1::StatsResponse& stats, Deadline when) {
  const double elapsed = std::chrono::duration<double>(when - sampled_at_).count();
  std::map<std::string, History> before = std::exchange(pools_, {});
  if (stats.instance() != instance_) before.clear();  // Another process, with its own counters.
  instance_ = stats.instance();
  sampled_at_ = when;
  spool_ =
      stats.spool_used_size() == 0
          ? ""
          : absl::StrCat("spool  ", Rounded(static_cast<double>(stats.spool_used_size()) / kMiB),
                         " of ", Rounded(static_cast<double>(stats.spool_size()) / kMiB), " MiB");
  for (const v1::PoolStats& pool : stats.pools()) {
    History& history = pools_[pool.name()] = std::move(before[pool.name()]);
    if (!history.threads.empty()) {
      const std::int64_t ended =
          pool.completed_task_count() - history.latest.completed_task_count();
      history.rate.push_back(std::max(0.0, static_cast<double>(ended) / elapsed));
    }
    history.threads.push_back(pool.pool_size());
    history.queue.push_back(static_cast<double>(pool.queue_depth()));
    history.latest = pool;
    for (Series* series : {&history.threads, &history.queue, &history.rate}) {
      if (series->size() > kMostSamples) series->pop_front();
    }
  }
}

std::vector<std::string> Dashboard::Render(TerminalSize size) const {
  std::vector<std::string> lines;
  if (!spool_.empty() && size.rows > 1) lines.push_back(spool_);
  auto left = std::ssize(pools_);
  for (const auto& [name, history] : pools_) {
    const std::vector<std::string> more = RenderPool(history, size.columns);
    const int notice = left > 1 ? 1 : 0;
    if (std::ssize(lines) + std::ssize(more) + notice > size.rows) break;
    lines.insert(lines.end(), more.begin(), more.end());
    --left;
  }
  if (left > 0 && size.rows > 0) {
    lines.push_back("No room for " + Count(left, "pool") + "; enlarge the window or use --pool");
  }
  return lines;
}

std::vector<std::string> Dashboard::RenderPool(const History& history, int columns) {
  const v1::PoolStats& pool = history.latest;
  const int max_size = pool.settings().max_size();
  std::vector<std::string> lines = {
      "",
      absl::StrCat("\x1b[1m", OneLine(pool.name()), "\x1b[m  ", StateOf(pool), "  ",
                   pool.completed_task_count(), " completed  ", pool.failed_attempt_count(),
                   " failed  ", pool.rejected_task_count(), " rejected  ",
                   pool.scheduled_task_count(), " scheduled", DescribeWidth(pool)),
      Chart("threads",
            absl::StrCat(pool.pool_size(), max_size == kNoMaxSize ? "" : " of " + MaxSizeOf(pool),
                         ", ", pool.active_count(), " active"),
            history.threads, max_size == kNoMaxSize ? 0 : max_size, columns),
      Chart("queue", absl::StrCat(pool.queue_depth(), " of ", CapacityOf(pool)), history.queue, 0,
            columns),
      Chart("rate", history.rate.empty() ? "" : Rounded(history.rate.back()) + "/s", history.rate,
            0, columns)};
  if (const std::int64_t age = pool.oldest_queued_age().seconds(); age > 0) {
    lines.push_back("  oldest   queued for " + FormatDuration(std::chrono::seconds(age)));
  }
  if (const std::string limits = LimitsOf(pool); !limits.empty()) {
    lines.push_back("  limits   " + limits);
  }
  for (const std::string& line : DescribeRemoteWorkers(pool)) lines.push_back(line);
  for (const std::string& line : DescribeAdmissions(pool)) lines.push_back("  " + line);
  return lines;
}

}  // namespace threadmill::service
