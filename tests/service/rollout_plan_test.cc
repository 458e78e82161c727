// The rules for replacing workers, on simulated workers that follow the plan.
#include "service/handlers/worker/rollout_plan.h"

#include <algorithm>
#include <list>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

using testing::HasSubstr;

// A worker's name is its version's letter and its serial, as in "a0".
class RolloutPlanTest : public testing::Test {
 protected:
  using Phase = WorkerState::Phase;

  VersionRef Version(const char* letter, WorkerConfig config = {}) {
    config.program.path = letter;
    return std::make_shared<WorkerVersion>(
        WorkerVersion{std::move(config), {}, {}, {clock_, nullptr, "handler"}});
  }

  // That many threads, each with a ready worker of the version "a".
  VersionRef Serve(int threads, WorkerConfig config = {}) {
    VersionRef version = Version("a", std::move(config));
    versions_.Adopt(version);
    threads_ = threads;
    Plan();
    for (const WorkerState& worker : workers_) Load(NameOf(worker));
    return version;
  }

  // Carries the plan out, and says what it did.
  std::string Plan() {
    std::vector<std::string> done;
    while (done.size() < 100) {
      std::vector<const WorkerState*> workers;
      for (const WorkerState& worker : workers_) workers.push_back(&worker);
      const RolloutStep step = PlanRollout(versions_, threads_, workers, clock_.Now());
      next_look_ = step.until;
      if (step.action == RolloutStep::Action::kWait) break;
      if (step.action == RolloutStep::Action::kStart) {
        workers_.push_back({step.version, versions_.NextSerial(), Phase::kLoading});
        done.push_back("start " + NameOf(workers_.back()));
      } else if (step.action == RolloutStep::Action::kStop) {
        Worker(NameOf(*step.worker)).is_stopping = true;
        done.push_back("stop " + NameOf(*step.worker));
      } else {
        versions_.FinishRollout();
        done.emplace_back("finish");
      }
    }
    return absl::StrJoin(done, ", ");
  }

  // Each of these is an event, and gives the plan that follows it.
  std::string Load(const std::string& name, const char* code = "one") {
    WorkerState& worker = Worker(name);
    worker.phase = Phase::kReady;
    worker.was_ready = true;
    versions_.OnWorkerReady(worker.version, worker.serial, code);
    return Plan();
  }
  std::string FailToStart(const std::string& name) {
    WorkerState& worker = Worker(name);
    worker.phase = Phase::kAbsent;
    versions_.OnStartFailed(worker.version, worker.serial, {Invalid("it exited"), "no torch\n"});
    return Plan();
  }
  // Its supervisor starts another process, which has the next serial.
  std::string Crash(const std::string& name) {
    WorkerState& worker = Worker(name);
    worker.phase = Phase::kLoading;
    worker.was_ready = false;
    worker.serial = versions_.NextSerial();
    return Plan();
  }
  std::string Exit(const std::string& name) {
    EXPECT_TRUE(Worker(name).is_stopping);
    workers_.remove_if([&](const WorkerState& worker) { return NameOf(worker) == name; });
    return Plan();
  }
  std::string Recycle(const std::string& name) {
    Worker(name).wants_recycling = true;
    return Plan();
  }
  std::string Try(const VersionRef& version) {
    rollout_ = versions_.Try(version);
    return Plan();
  }
  std::string Adopt(const VersionRef& version) {
    versions_.Adopt(version);
    return Plan();
  }
  std::string Restart(const VersionRef& version) {
    rollout_ = Must(versions_.Restart(version));
    return Plan();
  }
  std::string Resize(int threads) {
    threads_ = threads;
    return Plan();
  }

  static std::string NameOf(const WorkerState& worker) {
    return absl::StrCat(worker.version->config.program.path, worker.serial);
  }
  WorkerState& Worker(const std::string& name) {
    const auto found = std::ranges::find(workers_, name, NameOf);
    if (found == workers_.end()) throw std::invalid_argument("there is no worker " + name);
    return *found;
  }
  std::string error() const { return MessageOf(rollout_->result.value()); }
  WorkerVersions& versions() { return versions_; }
  test::ManualClock& clock() { return clock_; }
  Deadline next_look() const { return next_look_; }

 private:
  test::ManualClock clock_;
  WorkerVersions versions_;
  int threads_ = 0;
  std::list<WorkerState> workers_;
  RolloutRef rollout_;
  Deadline next_look_;
};

TEST_F(RolloutPlanTest, KeepsOneWorkerForEachThreadAndGivesUpTheLeastUsefulFirst) {
  const VersionRef a = Serve(3);
  EXPECT_EQ(Resize(4), "start a3");
  Worker("a2").borrower = a.get();
  EXPECT_EQ(Resize(1), "stop a3, stop a1, stop a0");
  versions().Remove(a);
  EXPECT_EQ(Plan(), "stop a2");
}

TEST_F(RolloutPlanTest, AReloadTriesOneWorkerAndThenReplacesEachOnceItsSuccessorIsReady) {
  const VersionRef a = Serve(2);
  const VersionRef b = Version("b");
  EXPECT_EQ(Try(b), "start b2");
  EXPECT_EQ(Load("b2"), "");
  EXPECT_FALSE(versions().CanServe(*b, *a));
  EXPECT_EQ(Adopt(b), "stop a1");
  EXPECT_EQ(Exit("a1"), "start b3");
  EXPECT_EQ(Load("b3"), "stop a0, finish");
  EXPECT_EQ(b->context.workers->finished_rollouts, 1);
}

TEST_F(RolloutPlanTest, SurgeSaysHowManySuccessorsLoadAtOnce) {
  EXPECT_EQ(Restart(Serve(3, {.surge = 2})), "start a3, start a4");
  EXPECT_EQ(Load("a4", "two"), "stop a2");
  EXPECT_EQ(Exit("a2"), "start a5");
  EXPECT_EQ(Load("a3", "two"), "stop a1");
  EXPECT_EQ(Exit("a1"), "");
  EXPECT_EQ(Load("a5", "two"), "stop a0, finish");
}

TEST_F(RolloutPlanTest, WithNoSurgeOneOldWorkerStopsFirst) {
  EXPECT_EQ(Restart(Serve(2, {.surge = 0})), "stop a1");
  EXPECT_EQ(Exit("a1"), "start a2");
  EXPECT_EQ(Load("a2"), "stop a0");
  EXPECT_EQ(Exit("a0"), "start a3");
  EXPECT_EQ(Load("a3"), "finish");
}

TEST_F(RolloutPlanTest, AReloadThatTakesTheSurgeAwayStopsOneWorkerWhichReturnsIfTheNewFails) {
  const VersionRef a = Serve(2);
  Worker("a0").borrower = Worker("a1").borrower = a.get();
  EXPECT_EQ(Try(Version("b", {.surge = 0})), "stop a1");
  a->waiting = 1;
  EXPECT_EQ(Exit("a1"), "start b2");
  EXPECT_EQ(FailToStart("b2"), "stop b2, start a3");
}

TEST_F(RolloutPlanTest, IfTheFirstNewWorkerCannotStartTheOldOnesStay) {
  const VersionRef a = Serve(2);
  EXPECT_EQ(Try(Version("b")), "start b2");
  EXPECT_EQ(FailToStart("b2"), "stop b2");
  EXPECT_EQ(error(), "handler handler keeps its old workers: it exited; it printed: no torch");
  EXPECT_EQ(Exit("b2"), "");

  EXPECT_EQ(Restart(a), "start a3");
  EXPECT_EQ(FailToStart("a3"), "stop a3");
  EXPECT_THAT(error(), HasSubstr("keeps its old workers"));
  EXPECT_TRUE(a->context.workers->has_failed_rollout);
}

TEST_F(RolloutPlanTest, IfALaterWorkerOfARestartCannotStartTheRemainingOldOnesStay) {
  Restart(Serve(2));
  Load("a2");
  EXPECT_EQ(Exit("a1"), "start a3");
  EXPECT_EQ(FailToStart("a3"), "stop a3");
  EXPECT_THAT(error(), HasSubstr("keeps some old workers beside the new"));
  EXPECT_EQ(Exit("a3"), "");
}

TEST_F(RolloutPlanTest, AfterAReloadALaterWorkerThatCannotStartGoesOnBeingTried) {
  Serve(2);
  const VersionRef b = Version("b");
  Try(b);
  Load("b2");
  Adopt(b);
  EXPECT_EQ(Exit("a1"), "start b3");
  EXPECT_EQ(FailToStart("b3"), "");
  EXPECT_THAT(error(), HasSubstr("keeps some old workers beside the new"));
  EXPECT_EQ(Load("b3"), "stop a0");
}

TEST_F(RolloutPlanTest, ALaterReloadEndsATrialAndARestartIsRefusedDuringOne) {
  const VersionRef a = Serve(1);
  Try(Version("b"));
  EXPECT_THAT(versions().Restart(a), IsRefused(Reason::kRolloutInProgress));
  EXPECT_EQ(Try(Version("c")), "stop b1");
  EXPECT_EQ(Exit("b1"), "start c2");
  versions().ShutDown(Invalid("it is shut down"));
  EXPECT_EQ(Plan(), "stop c2");
  EXPECT_EQ(error(), "it is shut down");
}

TEST_F(RolloutPlanTest, ATrialTakesThePlaceOfASuccessorThatCannotStart) {
  Serve(1);
  EXPECT_EQ(Recycle("a0"), "start a1");
  EXPECT_EQ(FailToStart("a1"), "");
  EXPECT_EQ(Try(Version("b")), "stop a1");
  EXPECT_EQ(Exit("a1"), "start b2");
}

TEST_F(RolloutPlanTest, ARolloutWithoutThreadsShowsThatOneWorkerCanStart) {
  EXPECT_EQ(Restart(Serve(0)), "start a0");
  EXPECT_EQ(Load("a0"), "finish, stop a0");
}

TEST_F(RolloutPlanTest, AnAttemptGetsAWorkerEvenBeforeAnyThreadIsCounted) {
  Serve(0)->waiting = 1;
  EXPECT_EQ(Plan(), "start a0");
  EXPECT_EQ(Resize(1), "");
}

TEST_F(RolloutPlanTest, ARestartReplacesAWorkerThatHangsAsItLoadsOrWaitsOutItsBackOff) {
  const VersionRef a = Serve(2);
  Crash("a0");
  Crash("a1");
  FailToStart("a3");
  EXPECT_EQ(Restart(a), "stop a3, start a4");
  EXPECT_EQ(Exit("a3"), "start a5");
  EXPECT_EQ(Load("a4"), "");
  EXPECT_EQ(Load("a5"), "stop a2, finish");
}

TEST_F(RolloutPlanTest, AWorkerWithOtherCodeBringsTheOthersToIt) {
  Serve(2);
  Crash("a0");
  EXPECT_EQ(Load("a2", "one"), "");
  Crash("a2");
  EXPECT_EQ(Load("a3", "two"), "start a4");
  EXPECT_EQ(Load("a4", "two"), "stop a1, finish");
}

TEST_F(RolloutPlanTest, AWorkerThatLoadsOldCodeSlowlyIsReplacedAndNotFollowed) {
  Serve(0);
  EXPECT_EQ(Resize(2), "start a0, start a1");
  EXPECT_EQ(Load("a1", "two"), "");
  EXPECT_EQ(Load("a0", "one"), "start a2");
  EXPECT_EQ(Load("a2", "two"), "stop a0, finish");
}

TEST_F(RolloutPlanTest, CodeThatDiffersAtEveryStartMakesARolloutBeginAgainOnlyOnce) {
  Restart(Serve(2));
  EXPECT_EQ(Load("a2", "two"), "stop a1");
  Exit("a1");
  EXPECT_EQ(Load("a3", "three"), "stop a2");
  Exit("a2");
  EXPECT_EQ(Load("a4", "four"), "stop a0, finish");
}

TEST_F(RolloutPlanTest, WorkersAreRecycledOneAtATimeOldestFirstEvenIfBusy) {
  const VersionRef a = Serve(3);
  Worker("a0").borrower = a.get();
  EXPECT_EQ(Recycle("a1"), "start a3");
  EXPECT_EQ(Recycle("a0"), "");
  EXPECT_EQ(Load("a3"), "stop a0");
  EXPECT_EQ(Exit("a0"), "start a4");
  EXPECT_EQ(Load("a4"), "stop a1");
  EXPECT_EQ(Exit("a1"), "");
}

TEST_F(RolloutPlanTest, NewTasksMayUseOldWorkersUnlessTheirRequestsDiffer) {
  const VersionRef a = Serve(1);
  const auto can_serve = [&](const VersionRef& newer) {
    versions().Adopt(newer);
    EXPECT_FALSE(versions().CanServe(*newer, *a));
    return versions().CanServe(*a, *newer);
  };
  EXPECT_TRUE(can_serve(Version("b", {.max_tasks = 5})));
  EXPECT_FALSE(can_serve(Version("c", {.batch_size = 2})));
  EXPECT_FALSE(can_serve(Version("d", {.concurrency = 2})));
  EXPECT_FALSE(can_serve(std::make_shared<WorkerVersion>(
      WorkerVersion{{}, {{"size", {}}}, {}, {clock(), nullptr, "handler"}})));
}

TEST_F(RolloutPlanTest, OldWorkersThatCanServeNoTaskAreAllReplacedAtOnce) {
  Serve(2);
  EXPECT_EQ(Adopt(Version("b", {.concurrency = 2})), "stop a1, stop a0, start b2");
  EXPECT_EQ(Exit("a0"), "start b3");
}

TEST_F(RolloutPlanTest, AnOldWorkerIsKeptWhileOldTasksUseItAndALittleLonger) {
  const VersionRef a = Serve(1);
  const VersionRef b = Version("b");
  Worker("a0").borrower = a.get();
  Try(b);
  Load("b1");
  EXPECT_EQ(Adopt(b), "finish");
  Worker("a0").borrower = nullptr;
  Worker("a0").kept_until = clock().After(seconds(1));
  EXPECT_EQ(Plan(), "");
  EXPECT_EQ(next_look(), clock().After(seconds(1)));
  clock().Advance(seconds(1));
  EXPECT_EQ(Plan(), "stop a0");
}

TEST_F(RolloutPlanTest, AnOldWorkerIsStartedAgainForAnOldTask) {
  const VersionRef a = Serve(0);
  Adopt(Version("b"));
  Resize(1);
  Load("b0");
  a->waiting = 1;
  EXPECT_EQ(Plan(), "start a1");
  EXPECT_EQ(Load("a1"), "");
  a->waiting = 0;
  EXPECT_EQ(Plan(), "stop a1");
}

TEST_F(RolloutPlanTest, AWaitingAttemptTakesThePlaceOfAnIdleWorkerOfAnotherVersion) {
  const VersionRef a = Serve(0);
  const VersionRef b = Version("b", {.surge = 0, .concurrency = 2});
  Adopt(b);
  EXPECT_EQ(Resize(2), "start b0, start b1");
  Worker("b1").borrower = b.get();
  a->waiting = 1;
  EXPECT_EQ(Plan(), "stop b0");
  EXPECT_EQ(Exit("b0"), "start a2");
}

TEST_F(RolloutPlanTest, WithNoSurgeAnOldTaskGetsANewWorker) {
  const VersionRef a = Serve(1);
  const VersionRef b = Version("b", {.surge = 0});
  Worker("a0").kept_until = kNever;
  EXPECT_EQ(Adopt(b), "stop a0");
  a->waiting = 1;
  EXPECT_EQ(Exit("a0"), "start b1");
  EXPECT_TRUE(versions().CanServe(*b, *a));
}

TEST_F(RolloutPlanTest, ANewWorkerThatAnOldTaskWaitsForIsNotSpare) {
  const VersionRef a = Serve(0);
  const VersionRef b = Version("b", {.concurrency = 2});
  Adopt(b);
  Adopt(Version("c", {.surge = 0}));
  EXPECT_EQ(Resize(2), "start c0, start c1");
  a->waiting = b->waiting = 1;
  EXPECT_EQ(Plan(), "stop c1");
  EXPECT_EQ(Exit("c1"), "start b2");
}

// Follows the plan with workers that exit as soon as they are stopped and idle.
bool Settles(WorkerVersions& versions, int threads, std::list<WorkerState>& workers, Deadline now) {
  for (int steps = 0; steps < 50; ++steps) {
    std::vector<const WorkerState*> all;
    for (const WorkerState& worker : workers) all.push_back(&worker);
    const RolloutStep step = PlanRollout(versions, threads, all, now);
    if (step.action == RolloutStep::Action::kWait) return true;
    if (step.action == RolloutStep::Action::kFinishRollout) versions.FinishRollout();
    if (step.action == RolloutStep::Action::kStart) {
      const WorkerVersion* const target =
          versions.on_trial() ? versions.on_trial() : versions.newest();
      EXPECT_LT(std::ssize(workers), threads + target->config.surge);
      workers.push_back({step.version, versions.NextSerial()});
    }
    for (WorkerState& worker : workers) worker.is_stopping |= &worker == step.worker;
    workers.remove_if([](const WorkerState& each) { return each.is_stopping && !each.borrower; });
  }
  return false;
}

// The pool follows the plan under its lock, so a plan that undid its own steps would hang it.
TEST_F(RolloutPlanTest, FromAnyStateThePlanSettlesWithinSurgeAndWithAWorkerForEachWaitingAttempt) {
  for (unsigned seed = 1; seed <= 1000; ++seed) {
    std::minstd_rand random(seed);
    const auto below = [&random](std::size_t end) { return static_cast<int>(random() % end); };
    const auto any_version = [&] {
      return Version("a", {.surge = below(3), .concurrency = 1 + below(2)});
    };
    WorkerVersions versions;
    for (int count = 1 + below(4); count > 0; --count) versions.Adopt(any_version());
    const auto pick = [&] { return versions.adopted()[below(versions.adopted().size())]; };
    const int threads = 1 + below(4);
    int free_threads = threads;
    std::list<WorkerState> workers;
    for (int count = below(threads + 2); count > 0; --count) {
      WorkerState& worker = workers.emplace_back(
          WorkerState{pick(), versions.NextSerial(), static_cast<Phase>(below(4))});
      worker.was_ready = worker.phase == Phase::kReady;
      worker.wants_recycling = below(5) == 0;
      worker.kept_until = clock().After(seconds(below(2)));
      if (worker.was_ready && below(2) == 0 && free_threads > 0) {
        worker.borrower = worker.version.get();
        --free_threads;
      }
    }
    for (int count = below(free_threads + 1); count > 0; --count) ++pick()->waiting;
    if (below(4) == 0) Must(versions.Restart(versions.adopted().back()));
    if (below(4) == 0) versions.Try(any_version());

    ASSERT_TRUE(Settles(versions, threads, workers, clock().Now())) << "seed " << seed;
    for (const VersionRef& version : versions.adopted()) {
      const auto is_free = [&](const WorkerState& worker) {
        return worker.borrower == nullptr &&
               worker.version->config.concurrency == version->config.concurrency;
      };
      if (versions.on_trial() != nullptr) continue;  // Its worker may have the only place.
      ASSERT_GE(std::ranges::count_if(workers, is_free), version->waiting) << "seed " << seed;
    }
  }
}

TEST_F(RolloutPlanTest, MaxTasksIsExactIfItIsOneOrWorkersLoadQuickly) {
  const VersionRef once = Version("a", {.max_tasks = 1});
  const VersionRef often = Version("b", {.max_tasks = 5});
  often->load_time = milliseconds(99);
  EXPECT_EQ(ExactTaskLimit(*often, 0), 5);
  EXPECT_EQ(ExactTaskLimit(*often, 7), 8);
  once->load_time = often->load_time = milliseconds(100);
  EXPECT_EQ(ExactTaskLimit(*often, 0), 0);
  EXPECT_EQ(ExactTaskLimit(*once, 0), 1);
}

TEST(RecyclingTest, AWorkerServesUntilItsSuccessorIsReadyUnlessItWouldFailOrPassAnExactLimit) {
  using enum Recycling::When;
  const WorkerConfig config = {
      .program = {.memory_limit = 1000}, .max_tasks = 5, .max_memory = 300};
  const auto when = [&config](const WorkerRecord& record, MemoryUse memory = {}) {
    return PlanRecycling(config, record, memory, /*baseline_data=*/200).when;
  };
  EXPECT_EQ(when({.served = 4}, {.resident = 300, .largest_data = 999}), kNever);
  EXPECT_EQ(when({.served = 5}), kOnceSuccessorIsReady);
  EXPECT_EQ(when({.served = 5, .task_limit = 5}), kAtOnce);
  EXPECT_EQ(when({}, {.resident = 301}), kOnceSuccessorIsReady);
  EXPECT_EQ(when({.asks_to_retire = true}), kOnceSuccessorIsReady);
  EXPECT_EQ(when({.asks_to_retire = true, .retires_with_error = true}), kAtOnce);
  EXPECT_EQ(when({.has_failed = true}, {.largest_data = 600}), kNever);
  EXPECT_EQ(when({.has_failed = true}, {.largest_data = 601}), kAtOnce);
}

}  // namespace
}  // namespace threadmill::service
