// The service on a manual clock, with no gRPC or HTTP server.
#pragma once

#include <sys/mman.h>

#include <chrono>
#include <memory>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "service/config/load.h"
#include "service/handlers/process/process.h"
#include "service/pools/task_router.h"
#include "service/server/service_core.h"
#include "tests/support/manual_clock.h"
#include "tests/support/status.h"

namespace threadmill::service {

using std::chrono::hours;
using std::chrono::milliseconds;
using std::chrono::seconds;
using test::Eventually;
using test::Must;

inline absl::StatusOr<Config> ParseConfig(const std::string& yaml) {
  const Fd file = Must(Fd::From(memfd_create("config", MFD_CLOEXEC), "memfd_create"));
  RETURN_IF_ERROR(WriteAll(file.get(), "config", yaml));
  Sources sources;
  ConfigInput input = {.file = absl::StrCat("/proc/self/fd/", file.get())};
  // The default folder is in the home of whoever runs the tests.
  if (yaml.find("data_dir") == std::string::npos)
    input.overrides = {{"--data-dir", {"data_dir"}, "none"}};
  return LoadConfig(input, sources);
}

inline const PoolSetting* Setting(const std::string& name) {
  return &*std::ranges::find(AllPoolSettings(), name, &PoolSetting::name);
}

MATCHER_P(IsRefused, reason, "") {
  const absl::Status& status = test::StatusOf(arg);
  *result_listener << status;
  return !status.ok() && ReasonOf(status) == reason;
}

// Waits until a task has got that far, and gives its refusal if it has one.
inline absl::StatusOr<TaskRef> Await(absl::StatusOr<TaskRef> task, TaskHandle::Until until) {
  RETURN_IF_ERROR(task.status());
  const auto gate = std::make_shared<test::Gate>();
  if ((*task)->Watch(until, [gate] { gate->Open(); }) && !gate->Pass()) {
    return absl::DeadlineExceededError("the task did not get that far");
  }
  RETURN_IF_ERROR((*task)->refusal());
  return task;
}

class ServiceTest : public testing::Test {
 protected:
  ServiceTest() { PrepareToRunChildren(); }

  void Start(const std::string& yaml = "{}") {
    core_ = Must(ServiceCore::Create(Must(ParseConfig(yaml)), clock_, &clock_));
    core_->StartStoredTasks();
  }
  Api& api() { return core_->api(); }
  TaskRouter tasks() { return TaskRouter(api().pools); }
  PoolStats Stats() { return Must(api().pools.Find("default")).front()->Stats(); }
  void Pause(bool paused = true) { Must(api().pools.Update("", {{Setting("paused"), paused}})); }

  // Returns once the task is admitted or refused.
  absl::StatusOr<TaskRef> Submit(Request request) {
    ASSIGN_OR_RETURN(const TaskRef task, tasks().Submit(std::move(request)));
    task->Start();
    return Await(task, TaskHandle::Until::kAdmitted);
  }
  absl::StatusOr<TaskRef> Get(const TaskRef& task) {
    return Await(tasks().Find(task->id(), TaskHandle::Until::kKnown), TaskHandle::Until::kKnown);
  }
  TaskHandle::Snapshot Result(const TaskRef& task) {
    constexpr auto kEnded = TaskHandle::Until::kEnded;
    return Must(Await(tasks().Find(task->id(), kEnded), kEnded))->snapshot();
  }
  // A snapshot waits for the task's lock, so the new state's timer is set before the clock moves.
  [[nodiscard]] bool Reaches(const TaskRef& task, TaskState state) {
    return Eventually([&] { return Must(Get(task))->snapshot().state == state; });
  }

  test::ManualClock& clock() { return clock_; }
  void Stop() { core_.reset(); }

 private:
  test::ManualClock clock_;
  std::unique_ptr<ServiceCore> core_;
};

}  // namespace threadmill::service
