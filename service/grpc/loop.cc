#include "service/grpc/loop.h"

#include "service/base/status.h"

namespace threadmill::service {

namespace {

// In events. A call makes about four.
constexpr int kLongestDeferral = 256;

void RunEach(std::vector<std::function<void()>> batch) {
  for (std::function<void()>& work : batch) std::exchange(work, nullptr)();
}

}  // namespace

void Loop::Stop() {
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
  int held_back = 0;
  for (auto next = grpc::CompletionQueue::TIMEOUT; next != grpc::CompletionQueue::SHUTDOWN;) {
    void* tag = nullptr;
    bool ok = false;
    next = queue_->AsyncNext(&tag, &ok,
                             deferred_.empty() ? gpr_inf_future(GPR_CLOCK_MONOTONIC)
                                               : gpr_inf_past(GPR_CLOCK_MONOTONIC));
    if (next == grpc::CompletionQueue::GOT_EVENT) {
      std::unique_ptr<Step>(static_cast<Step*>(tag))->Run(ok);
      if (deferred_.empty() || ++held_back < kLongestDeferral) continue;
    }
    held_back = 0;
    RunEach(std::exchange(deferred_, {}));
  }
}

void Loop::Post(std::function<void()> work) {
  const Lock lock(mutex_);
  if (closed_) return;
  posted_.push_back(std::move(work));
  if (posted_.size() > 1) return;
  wake_up_.Set(queue_.get(), gpr_inf_past(GPR_CLOCK_MONOTONIC), Tag([this](bool) { RunPosted(); }));
}

void Loop::RunPosted() {
  std::vector<std::function<void()>> batch;
  {
    const Lock lock(mutex_);
    batch.swap(posted_);
  }
  if (batch.size() == 1) return RunEach(std::move(batch));
  replies_.Coalesce([&batch] { RunEach(std::move(batch)); });
}

}  // namespace threadmill::service
