// Remote workers on the manual clock, with links that only record.
#include <deque>
#include <mutex>

#include "service/remote/app_versions.h"
#include "service/remote/messages.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

std::shared_ptr<const Declaration> Declaring(const std::string& handlers) {
  return Must(Declaration::Parse(absl::StrCat(R"({"handlers": [)", handlers, "]}")));
}

// It answers each message as sent at once, and keeps the assignments.
class RecordingLink final : public WorkerLink, public std::enable_shared_from_this<RecordingLink> {
 public:
  RecordingLink(RemoteApp& app, std::string name) : app_(app), name_(std::move(name)) {}

  void Receive() override {}
  void Send(v1::WorkResponse message) override {
    const std::lock_guard lock(mutex_);
    assignments_.insert(assignments_.end(), message.assignments().begin(),
                        message.assignments().end());
    app_.OnSent(name_, shared_from_this());
  }
  void Close(absl::Status /*status*/) override { is_closed = true; }

  v1::Assignment Take() {
    v1::Assignment next;
    EXPECT_TRUE(Eventually([&] {
      const std::lock_guard lock(mutex_);
      if (assignments_.empty()) return false;
      next = std::move(assignments_.front());
      assignments_.pop_front();
      return true;
    }));
    return next;
  }

  void Succeed(const v1::Assignment& assignment, Duration run_time = milliseconds(1)) {
    v1::WorkRequest message;
    v1::Report& report = *message.add_reports();
    report.set_handle(assignment.handle());
    report.set_end(v1::ATTEMPT_END_SUCCEEDED);
    report.set_run_microseconds(run_time / std::chrono::microseconds(1));
    app_.OnMessage(name_, shared_from_this(), std::move(message));
  }

  std::atomic<bool> is_closed = false;

 private:
  RemoteApp& app_;
  const std::string name_;
  std::mutex mutex_;
  std::deque<v1::Assignment> assignments_;
};

class RemoteTest : public ServiceTest {
 protected:
  // An attempt that is stopped waits for its worker, or else for the clock.
  ~RemoteTest() override {
    for (const auto& [name, link] : links_) app().OnClosed(name, link, absl::UnavailableError(""));
  }

  void StartApp(const std::string& slow_keys = "", const std::string& pool = "{}") {
    Start(absl::StrCat(
        "{apps: {far: {remote: true, lease: 1h}}, pools: {default: ", pool,
        "}, handlers: {quick: {app: far, timeout: 100ms, redeliver: true}, slow: {app: far, ",
        slow_keys, "}}}"));
  }
  RemoteApp& app() { return *Must(api().pools.Find("default")).front()->remote(); }

  RecordingLink& Connect(int slots = 1) {
    v1::Hello hello;
    hello.set_worker_id(std::to_string(links_.size()));
    hello.set_connection_number(1);
    hello.mutable_slots()->set_count(slots);
    hello.mutable_slots()->set_prefetch(2);
    const std::string name = WorkerNameOf(hello);
    const auto link = links_[name] = std::make_shared<RecordingLink>(app(), name);
    app().Connect({link, hello, [](const std::string&) {
                     return Declaring(R"({"name": "quick"}, {"name": "slow"})");
                   }});
    EXPECT_TRUE(Eventually([&] { return app().List().size() == links_.size(); }));
    return *link;
  }

  void OpenPrefetch(RecordingLink& worker) {
    for (int i = 0; i < 2; ++i) {
      const TaskRef task = Must(Submit({.handler = "quick"}));
      worker.Succeed(worker.Take());
      Result(task);
    }
  }

 private:
  std::map<std::string, std::shared_ptr<RecordingLink>> links_;
};

TEST_F(RemoteTest, APrefetchedTasksTimeOutBeginsWhenItGetsTheSlot) {
  StartApp();
  RecordingLink& worker = Connect();
  OpenPrefetch(worker);
  Must(Submit({.handler = "quick"}));
  const TaskRef ahead = Must(Submit({.handler = "quick"}));
  const std::array given = {worker.Take(), worker.Take()};
  clock().Advance(milliseconds(90));
  worker.Succeed(given[0]);
  ASSERT_TRUE(clock().AwaitDeadline(milliseconds(100)));
  clock().Advance(milliseconds(90));
  worker.Succeed(given[1]);
  EXPECT_EQ(Result(ahead).state, TaskState::kSucceeded);
}

TEST_F(RemoteTest, QuickTasksDoNotOvertakeASlowOneForEver) {
  StartApp();
  RecordingLink& worker = Connect();
  OpenPrefetch(worker);
  Pause();
  for (const char* name : {"quick", "slow", "quick", "quick"}) Must(Submit({.handler = name}));
  Pause(false);
  for (const char* name : {"quick", "slow", "quick", "quick"}) {
    const v1::Assignment next = worker.Take();
    EXPECT_EQ(next.handler(), name);
    worker.Succeed(next, next.handler() == "slow" ? Duration(seconds(1)) : milliseconds(1));
  }
}

TEST_F(RemoteTest, ABatchWaitsToFillUntilItIsDueOrAnotherTaskNeedsItsWorker) {
  StartApp("batch: {size: 3, wait: 1m}");
  RecordingLink& worker = Connect();
  for (int i = 0; i < 2; ++i) Must(Submit({.handler = "slow"}));
  ASSERT_TRUE(Eventually([&] { return Stats().in_slot_count == 2; }));
  clock().Advance(std::chrono::minutes(1));
  const std::array batch = {worker.Take(), worker.Take()};
  EXPECT_EQ(batch[0].batch(), batch[1].batch());
  for (const v1::Assignment& each : batch) worker.Succeed(each);

  ASSERT_TRUE(Reaches(Must(Submit({.handler = "slow"})), TaskState::kRunning));
  Must(Submit({.handler = "quick"}));
  EXPECT_EQ(worker.Take().handler(), "slow");
}

TEST_F(RemoteTest, ASilentWorkerGetsNoTasksAfterAThirdOfItsLeaseAndLosesThemAfterAll) {
  StartApp();
  RecordingLink& worker = Connect(2);
  const TaskRef held = Must(Submit({.handler = "slow"}));
  worker.Take();
  clock().Advance(std::chrono::minutes(20));
  ASSERT_TRUE(Eventually([&] { return !app().List().at(0).is_ready; }));
  const TaskRef later = Must(Submit({.handler = "slow"}));
  EXPECT_FALSE(worker.is_closed);
  clock().Advance(std::chrono::minutes(40));
  EXPECT_EQ(Result(held).failure->reason, FailureReason::kInterrupted);
  EXPECT_TRUE(worker.is_closed);
  EXPECT_EQ(later->state(), TaskState::kQueued);
}

TEST_F(RemoteTest, AHandOffNeverRefusesASequentialCaller) {
  StartApp("", "{queue_capacity: 0}");
  RecordingLink& worker = Connect();
  for (int i = 0; i < 200; ++i) {
    const TaskRef task = Must(Submit({.handler = "quick"}));
    EXPECT_THAT(Submit({.handler = "quick"}), IsRefused(Reason::kPoolFull));
    worker.Succeed(worker.Take());
    Result(task);
  }
}

TEST(AppVersionsTest, AVersionIsReplacedSoonOnlyByOneThatSharesAFunction) {
  const AppVersion old = {"old", Declaring(R"({"name": "a"}, {"name": "b"})"), seconds(31)};
  const auto is_replaced_by = [](const AppVersion& version, const char* name,
                                 Duration connected_for) {
    const std::array versions = {
        version,
        AppVersion{
            "new", Declaring(absl::StrCat(R"({"name": ")", name, R"("})")), {}, connected_for}};
    return IsReplaced(version, versions, seconds(30));
  };
  EXPECT_TRUE(is_replaced_by(old, "a", seconds(31)));
  EXPECT_FALSE(is_replaced_by(old, "a", seconds(29)));
  EXPECT_FALSE(is_replaced_by({"old", old.declaration, seconds(29)}, "a", hours(1)));
  EXPECT_FALSE(is_replaced_by(old, "c", hours(1)));
  EXPECT_TRUE(is_replaced_by({"old", old.declaration, hours(24 * 8)}, "c", hours(1)));
}

}  // namespace
}  // namespace threadmill::service
