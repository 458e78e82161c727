// `map`: everything that can be found wrong before a task is sent.
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "service/base/status.h"
#include "service/base/text.h"
#include "service/cli/commands/commands.h"
#include "service/cli/commands/requests.h"
#include "service/cli/interrupts.h"
#include "service/cli/map/map_run.h"
#include "service/cli/render/console.h"
#include "service/cli/restart_wait.h"
#include "service/config/config.h"

namespace threadmill::service {
namespace {

// The server reads no further into a stream.
constexpr std::int64_t kMostJobs = 4096;

// Each large file has a thread here, and room in the spool there.
constexpr std::int64_t kMostFileJobs = 64;

// A named client is not told how many threads a pool has.
constexpr int kAssumedThreads = 4;

using PoolsByHandler = std::map<std::string, v1::PoolStats>;

absl::StatusOr<PoolsByHandler> FindHandlers(const Client& client) {
  ASSIGN_OR_RETURN(const v1::StatsResponse stats, client.Stats());
  PoolsByHandler pools;
  for (const v1::PoolStats& pool : stats.pools()) {
    for (const std::string& handler : pool.handlers()) pools[handler] = pool;
  }
  return pools;
}

// The first word is the handler if the server has one of that name, and otherwise a file.
absl::StatusOr<std::string> ChooseHandler(const PoolsByHandler& pools, MapFlags& flags) {
  const std::string& word = flags.task.handler;
  if (pools.contains(word)) return word;
  if (!word.empty()) {
    if (access(word.c_str(), F_OK) != 0) {
      return Invalid(Quoted(word), " is neither a file nor a handler; the handlers are ",
                     JoinKeys(pools));
    }
    flags.files.insert(flags.files.begin(), word);
  }
  if (pools.contains(kDefaultName)) return kDefaultName;
  return Invalid("the server has no default handler; name one of ", JoinKeys(pools));
}

// Enough to keep every thread busy. Half of the queue is left to other clients, unless the pool
// grows only once the queue is full.
std::int64_t JobsFor(const v1::PoolSettings& pool) {
  if (pool.queue_capacity() < 0) return kMostJobs;
  const std::int64_t capacity = std::min(pool.queue_capacity(), 2 * kMostJobs);
  const bool must_fill =
      pool.growth() == v1::GROWTH_QUEUE_FIRST && pool.max_size() > std::max(pool.core_size(), 1);
  return std::clamp<std::int64_t>(pool.max_size() + (must_fill ? capacity : capacity / 2), 1,
                                  kMostJobs);
}

absl::StatusOr<MapPlan> Plan(const Client& client, MapFlags& flags) {
  MapPlan plan;
  TaskFlags unnamed = flags.task;
  unnamed.handler.clear();
  ASSIGN_OR_RETURN(plan.request, ReadTask(unnamed));
  if (flags.jobs) {
    ASSIGN_OR_RETURN(plan.jobs, ReadInteger("--jobs", *flags.jobs, 1, kMostJobs));
  }

  ASSIGN_OR_RETURN(const PoolsByHandler pools, FindHandlers(client));
  ASSIGN_OR_RETURN(*plan.request.mutable_handler(), ChooseHandler(pools, flags));
  const v1::PoolStats& pool = pools.at(plan.request.handler());
  if (!flags.jobs) plan.jobs = JobsFor(pool.settings());

  plan.pool = pool.name();
  plan.outlasts_restart = StoresTasks(pool);
  plan.quiet = flags.quiet;
  const int threads = pool.settings().max_size() > 0 ? pool.settings().max_size() : kAssumedThreads;
  plan.file_jobs = std::min({plan.jobs, std::int64_t{2} * threads, kMostFileJobs});
  plan.reads_lines = flags.files.empty() && !flags.files_from;
  if (plan.reads_lines && flags.skip_existing) return Invalid("--skip-existing is for files");
  if (flags.files_from) {
    ASSIGN_OR_RETURN(const auto listed, ReadFileList(*flags.files_from, flags.null_separated));
    flags.files.insert(flags.files.end(), listed.begin(), listed.end());
  }
  RETURN_IF_ERROR(Inputs::CheckFiles(flags.files));
  ASSIGN_OR_RETURN(plan.folder, OutputFolder::Create(flags));
  if (plan.folder) RETURN_IF_ERROR(plan.folder->Check(flags.files));
  if (flags.skip_existing) {
    const auto skipped = std::erase_if(flags.files, [&plan](const std::string& file) {
      std::error_code ignored;
      return std::filesystem::is_regular_file(plan.folder->PathFor(file), ignored);
    });
    if (!flags.quiet && skipped > 0)
      Say("skipping " + Count(static_cast<std::int64_t>(skipped), "file") + " whose output exists");
  }
  ASSIGN_OR_RETURN(plan.inputs,
                   plan.reads_lines ? Inputs::FromLines() : Inputs::FromFiles(flags.files));
  if (flags.quiet) return plan;
  if (pool.settings().paused()) Say("pool " + pool.name() + " is paused, so tasks will wait");
  if (plan.reads_lines && isatty(STDIN_FILENO) != 0) Say("type a line for each task, then Ctrl-D");
  return plan;
}

}  // namespace

Exit RunMap(const Client& client, MapFlags flags) {
  ASSIGN_OR_RETURN(MapPlan plan, Plan(client, flags));
  plan.json = client.wants_json();
  ASSIGN_OR_RETURN(const EventFd wake_up, EventFd::Create());
  const Interrupts interrupts(wake_up);
  return MapRun(client, std::move(plan), wake_up).Run();
}

}  // namespace threadmill::service
