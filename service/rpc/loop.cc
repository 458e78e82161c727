#include "service/rpc/loop.h"

#include "service/base/status.h"

namespace threadmill::service {

Loop::~Loop() {
  {
    const Lock lock(mutex_);
    closed_ = true;
  }
  queue_->Shutdown();
  thread_ = {};
  Run();  // The queue must be drained even if the thread never started.
}

absl::Status Loop::Start() {
  ASSIGN_OR_RETURN(thread_, Thread::Start("grpc-loop", [this] { Run(); }));
  return absl::OkStatus();
}

void Loop::Run() {
  void* tag = nullptr;
  bool ok = false;
  while (queue_->Next(&tag, &ok)) (*std::unique_ptr<Step>(static_cast<Step*>(tag)))(ok);
}

void Loop::Post(std::function<void()> work) {
  const Lock lock(mutex_);
  if (closed_) return;
  posted_.push_back(std::move(work));
  if (posted_.size() > 1) return;
  bell_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), Tag([this](bool) { RunPosted(); }));
}

void Loop::RunPosted() {
  std::vector<std::function<void()>> batch;
  {
    const Lock lock(mutex_);
    batch.swap(posted_);
  }
  for (std::function<void()>& work : batch) std::exchange(work, nullptr)();
}

}  // namespace threadmill::service
