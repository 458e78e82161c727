#include "service/server/service_core.h"

#include <array>
#include <random>

#include "absl/memory/memory.h"
#include "service/api/json.h"
#include "service/api/wire.h"
#include "service/backends/postgres/postgres_backend.h"

namespace threadmill::service {

namespace {

std::string DescribeEnded(const TaskHandle& task) {
  v1::Task message;
  ToWireWithoutOutput(task, message);
  message.clear_request();
  return ToJson(message);
}

}  // namespace

absl::StatusOr<std::unique_ptr<ServiceCore>> ServiceCore::Create(const Config& config,
                                                                 ServiceClock& clock,
                                                                 ServiceClock* lease_clock) {
  std::random_device random;
  const std::string instance =
      absl::StrCat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8));
  auto core = std::make_unique<ServiceCore>();
  ASSIGN_OR_RETURN(core->spool_, Spool::Create());
  if (!config.tracing.url.empty()) {
    ASSIGN_OR_RETURN(core->tracer_, Tracer::Create(config.tracing, instance));
  }
  const BackendContext context = {clock,    core->events_, core->budget_,      *core->spool_,
                                  instance, DescribeEnded, core->tracer_.get()};
  core->local_ = std::make_unique<LocalBackend>(context);
  RETURN_IF_ERROR(core->local_->Recover(config));
  RETURN_IF_ERROR(core->local_->jobs().Start("jobs"));
  RETURN_IF_ERROR(core->local_->forks().Start("forks"));
  const ReplicaDescriber self(context, *core->local_);
  if (config.postgres) {
    const auto report = [self](const Pools& pools, const Retention& retention) {
      return self.Describe(pools, retention).SerializeAsString();
    };
    ASSIGN_OR_RETURN(core->durable_, postgres::OpenBackend(
                                         *config.postgres,
                                         {*lease_clock, core->events_, core->budget_, *core->spool_,
                                          instance, DescribeEnded, core->tracer_.get()},
                                         report));
  }
  core->pools_ =
      std::make_unique<PoolRegistry>(PoolsContext{context, *core->local_, core->durable_.get()});
  RETURN_IF_ERROR(core->pools_->Apply(config));
  const auto start_thread = [](const char* name) {
    return ThreadPoolExecutor::Create({.core_size = 1, .prestart = true, .name = name});
  };
  core->api_ = absl::WrapUnique(new Api{context, *core->pools_, self});
  ASSIGN_OR_RETURN(core->api_->listings, start_thread("listings"));
  ASSIGN_OR_RETURN(core->api_->changes, start_thread("changes"));
  ASSIGN_OR_RETURN(core->api_->bulk, start_thread("bulk"));
  ASSIGN_OR_RETURN(core->api_->stats, start_thread("stats"));
  ASSIGN_OR_RETURN(core->api_->replicas, start_thread("replicas"));
  return core;
}

void ServiceCore::BeginExit(Deadline deadline) {
  local_->BeginExit(deadline);
  if (durable_) durable_->BeginExit(deadline);
}

// Local jobs can use durable pools, so they stop before either backend is destroyed.
ServiceCore::~ServiceCore() {
  if (!local_) return;
  api_.reset();
  local_->BeginExit(kNever);
  pools_.reset();
  for (BackgroundLoop* loop : std::array<BackgroundLoop*, 2>{&local_->forks(), &local_->jobs()}) {
    loop->Stop();
    loop->Join();
  }
  local_->CloseJournal();
}

}  // namespace threadmill::service
