#include <csignal>

#include "common/job_state.h"
#include "common/worker_exit.h"
#include "tests/server/jobs_fixture.h"

namespace vtrain::server {
namespace {

using test::FailsWith;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;
using Signal = Launcher::Signal;

constexpr ExitStatus kDone{}, kStopped{.code = worker_exit::kStopped}, kCrash{.signal = SIGSEGV};

TEST_F(JobsTest, AJobWaitsUntilItsSlotsAreFreeAndSaysWhy) {
  const std::string first = Submit("a", 1);
  const std::string second = Submit("b");
  EXPECT_EQ(Job(second).waiting_reason(),
            "it needs 2 slots, and 1 of 2 is free; it is first in line");
  Exit(first, kDone, kDone);
  EXPECT_EQ(Job(first).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_THAT(Job(second).slots(), ElementsAre(0, 1));
  EXPECT_TRUE(FailsWith(Do(first, Cancel), "has already succeeded"));
}

TEST_F(JobsTest, AUsersErrorFailsAtOnceWithTheFirstCause) {
  const std::string id = Submit("a");
  Exit(id, {.code = worker_exit::kBadJob}, {.code = 1}, "the disk is full");
  EXPECT_EQ(Job(id).state(), v1::JOB_STATE_FAILED);
  EXPECT_EQ(Job(id).message(), "the disk is full");

  const std::string killed = Submit("b");
  launcher_.exits.push_back({killed, 1, {{0, {.code = 1}}, {1, {.signal = SIGKILL}, "", true}}});
  Tick();
  EXPECT_EQ(Job(killed).state(), v1::JOB_STATE_FAILED);
  EXPECT_THAT(Job(killed).message(), HasSubstr("memory ran out; lower data.batch_size"));
}

TEST_F(JobsTest, AFaultIsToldWithNcclsWarnings) {
  const std::string id = Submit("a");
  ASSERT_OK(Do(id, Cancel));
  launcher_.exits.push_back({id, 1, {{0, {.code = 1}, "error"}, {1, kCrash, "", false, "no NIC"}}});
  Tick();
  EXPECT_THAT(Job(id).message(), HasSubstr("error; as worker 1 started, NCCL warned: no NIC"));
}

TEST_F(JobsTest, CrashesAtOneStepBackOffAndUseUpTheBudget) {
  const std::string id = Submit("a");
  std::vector<int> waits;
  while (Job(id).state() == v1::JOB_STATE_RUNNING) {
    Report(id, {StepEvent(1), StepEvent(2)});
    Exit(id, kCrash);
    for (waits.push_back(0); Job(id).state() == v1::JOB_STATE_QUEUED; Tick()) {
      EXPECT_THAT(Job(id).waiting_reason(), StartsWith("it restarts in "));
      ++waits.back();
    }
  }
  EXPECT_THAT(waits, ElementsAre(0, 1, 2, 4, 8, 0));
  EXPECT_EQ(Job(id).failures(), 6);
  EXPECT_THAT(Job(id).message(), StartsWith("worker 1 was killed by signal 11"));
  EXPECT_THAT(Job(id).message(), HasSubstr("gave up after 5 restarts without progress"));
}

TEST_F(JobsTest, ProgressRefillsTheBudget) {
  const std::string id = Submit("a");
  for (int step = 1; step <= 20; ++step) {
    Report(id, {StepEvent(step)});
    Exit(id, kCrash);
    Restart();
    ASSERT_EQ(Job(id).attempt(), step + 1);
  }
}

TEST_F(JobsTest, AGangThatCannotStartFailsItsJobInTheEnd) {
  launcher_.start_result = absl::NotFoundError("no vt-keeper");
  const std::string id = Submit("a");
  Tick(30);
  EXPECT_EQ(Job(id).state(), v1::JOB_STATE_FAILED);
  EXPECT_THAT(Job(id).message(), StartsWith("no vt-keeper"));
}

TEST_F(JobsTest, AJobThatNoLongerFitsWaitsAndBlocksNobody) {
  EXPECT_EQ(Job(Submit("a", 3)).waiting_reason(),
            "it needs 3 slots, and the server now has only 2");
  EXPECT_EQ(Job(Submit("b")).state(), v1::JOB_STATE_RUNNING);
}

TEST_F(JobsTest, ASaveThatMovesMayOutlastTheGrace) {
  const std::string id = Submit("a", 1);
  ASSERT_OK(Do(id, Pause));
  v1::WorkerId worker;
  worker.set_job_id(id);
  worker.set_attempt(1);
  v1::RankStatus status;
  status.set_activity(v1::ACTIVITY_SAVING);
  for (int second = 1; second < 2000; ++second, Tick()) {
    status.set_progress(second);
    bulletin_.NoteHeartbeat(worker, status);
  }
  EXPECT_EQ(launcher_.last_signal.at(id), Signal::kSaveAndStop);
}

TEST_F(JobsTest, NobodyWaitsForAWorkerThatCannotBeKilled) {
  ASSERT_OK(Do(Submit("stuck", 1), Cancel));
  Submit("large");
  const std::string small = Submit("small", 1);
  Tick(650);
  EXPECT_EQ(Job(small).state(), v1::JOB_STATE_QUEUED);
  Tick(20);
  EXPECT_THAT(Job(small).slots(), ElementsAre(1));
}

TEST_F(JobsTest, WorkersThatAreOutOfSightAreNotCalledUnkillable) {
  const std::string id = Submit("a");
  launcher_.gangs[0].unseen = "no API server";
  ASSERT_OK(Do(id, Cancel));
  Tick(700);
  EXPECT_EQ(test::Must(jobs_->Events(id, 0, {})).events->back().notice().message(),
            "its workers keep their slots until their end can be seen: no API server");
}

TEST_F(JobsTest, StoppingAsksPolitelyAndThenKills) {
  const std::string id = Submit("a");
  ASSERT_OK(Do(id, Cancel));
  Tick(600);
  EXPECT_EQ(launcher_.last_signal.at(id), Signal::kSaveAndStop);
  Tick(2);
  EXPECT_EQ(launcher_.last_signal.at(id), Signal::kKill);
  EXPECT_FALSE(supervisor_->idle());
  Exit(id, {.signal = SIGKILL}, {.signal = SIGKILL});
  EXPECT_EQ(Job(id).state(), v1::JOB_STATE_CANCELLED);
  EXPECT_THAT(Job(id).message(), StartsWith("its workers did not stop within 10m"));
}

TEST_F(JobsTest, CancelEndsAJobFromEveryStateAndForGood) {
  const auto crash = [&](const std::string& id) { Exit(id, kCrash); };
  const auto pause = [&](const std::string& id) { ASSERT_OK(Do(id, Pause)); };
  const auto stop = [&](const std::string& id) { Exit(id, kStopped); };
  const auto resume = [&](const std::string& id) { ASSERT_OK(Do(id, Resume)); };
  using Steps = std::vector<std::function<void(const std::string&)>>;
  for (const Steps& before : std::vector<Steps>{
           {}, {crash, crash}, {pause}, {pause, resume}, {pause, stop}, {pause, stop, resume}}) {
    for (const ExitStatus exit : {kDone, kStopped, kCrash}) {
      const std::string id = Submit("a");
      for (const auto& step : before) step(id);
      ASSERT_OK(Do(id, Cancel));
      Restart();
      if (!supervisor_->idle()) Exit(id, exit, exit);
      Tick(3);
      EXPECT_TRUE(supervisor_->idle());
      EXPECT_TRUE(FailsWith(Do(id, Pause), "has already been cancelled"));
      EXPECT_TRUE(FailsWith(Do(id, Resume), "submit its spec again"));
      ASSERT_OK(Do(id, Cancel));
      EXPECT_EQ(Job(id).state(), v1::JOB_STATE_CANCELLED);
    }
  }
}

TEST_F(JobsTest, PreemptionAndPausingCostNoRestart) {
  const std::string low = Submit("low");
  const std::string high = Submit("high");
  ASSERT_OK(Do(high, [](JobEdit& edit) { return SetPriority(edit, 1); }));
  Tick();
  Restart();
  EXPECT_EQ(launcher_.last_signal.at(low), Signal::kSaveAndStop);
  EXPECT_THAT(Job(high).waiting_reason(), HasSubstr("have saved and stopped"));
  Exit(low, kStopped);
  EXPECT_EQ(Job(low).message(), "it was preempted by " + high);

  ASSERT_OK(Do(high, Pause));
  Exit(high, kStopped);
  EXPECT_EQ(Job(high).state(), v1::JOB_STATE_PAUSED);
  EXPECT_EQ(Job(low).state(), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(Job(low).failures() + Job(high).failures(), 0);
}

TEST_F(JobsTest, WhoeverHasUsedLessGoesNext) {
  const std::string first = Submit("a");
  const std::string second = Submit("b");
  const std::string other = Add(SpecFor("c"), "bo");
  Exit(first, kDone, kDone);
  EXPECT_EQ(Job(other).state(), v1::JOB_STATE_RUNNING);
  EXPECT_EQ(Job(second).state(), v1::JOB_STATE_QUEUED);
}

TEST_F(JobsTest, DrainingReturnsJobsToTheQueue) {
  const std::string id = Submit("a");
  supervisor_->Drain();
  Tick();
  Exit(id, kStopped);
  EXPECT_EQ(Job(id).message(), "the coordinator was stopped");
  EXPECT_TRUE(supervisor_->idle());
}

TEST_F(JobsTest, ARestartAdoptsGangsAndRequeuesJobsThatLostTheirs) {
  const std::string kept = Submit("a", 1), lost = Submit("b", 1);
  launcher_.Forget(lost);
  Restart();
  EXPECT_EQ(Job(kept).attempt(), 1);
  EXPECT_EQ(Job(lost).attempt(), 2);
  EXPECT_EQ(Job(lost).failures(), 0);
}

TEST_F(JobsTest, AGangWithoutAJobIsStoppedAndKeepsItsSlotsUntilItIsGone) {
  launcher_.gangs.push_back({"job-unknown", 1, {1}});
  const std::string id = Submit("a");
  EXPECT_EQ(launcher_.last_signal.at("job-unknown"), Signal::kSaveAndStop);
  EXPECT_EQ(Job(id).state(), v1::JOB_STATE_QUEUED);
  launcher_.exits.push_back({"job-unknown", 1, {{0, kStopped}}});
  Tick();
  EXPECT_EQ(Job(id).state(), v1::JOB_STATE_RUNNING);
}

TEST_F(JobsTest, AGangThatIsBeingPlacedSaysWhyAndHasNoDeadline) {
  const std::string id = Submit("a");
  launcher_.gangs[0].waiting = "no machine";
  Tick(1000);
  EXPECT_EQ(Job(id).waiting_reason(), "no machine");
  const auto page = test::Must(jobs_->Events(id, 0, {}));
  ASSERT_EQ(page.events->size(), 3);
  EXPECT_EQ(page.events->back().notice().message(), "waiting: no machine");
  launcher_.gangs[0].waiting.clear();
  Tick(890);
  EXPECT_EQ(Job(id).waiting_reason(), "");
  EXPECT_TRUE(launcher_.last_signal.empty());
  Tick(20);
  EXPECT_EQ(launcher_.last_signal.at(id), Signal::kKill);
}

TEST_F(JobsTest, TimeInWhichTheCoordinatorWasFrozenIsHeldAgainstNobody) {
  const std::string id = Submit("a");
  now_ += absl::Hours(1);
  Tick();
  EXPECT_TRUE(launcher_.last_signal.empty());
  Tick(902);
  EXPECT_EQ(launcher_.last_signal.at(id), Signal::kKill);
}

}  // namespace
}  // namespace vtrain::server
