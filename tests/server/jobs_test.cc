#include <csignal>

#include <gtest/gtest.h>

#include "common/file_system.h"
#include "common/worker_exit.h"
#include "server/jobs/job_table.h"
#include "server/jobs/supervisor.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::server {
namespace {

using test::FailsWith;
using test::Must;
using testing::ElementsAre;
using Signal = Launcher::Signal;

// Gangs that exit when and how a test says.
struct ScriptedLauncher final : Launcher {
  absl::Status Start(const Gang& gang) override {
    if (start_result.ok()) gangs.push_back(gang);
    return start_result;
  }
  void Send(const std::string& /*job_id*/, Signal signal) override { signals.push_back(signal); }
  std::vector<Gang> Running() const override { return gangs; }
  std::vector<GangExit> TakeExits() override {
    for (const GangExit& exit : exits) {
      std::erase_if(gangs, [&](const Gang& gang) { return gang.job_id == exit.job_id; });
    }
    return std::exchange(exits, {});
  }

  absl::Status start_result;
  std::vector<Gang> gangs;
  std::vector<Signal> signals;
  std::vector<GangExit> exits;
};

v1::JobSpec SpecFor(const std::string& output, int workers = 2) {
  v1::JobSpec spec;
  spec.set_output("/runs/" + output);
  spec.mutable_resources()->set_workers(workers);
  return spec;
}

class JobsTest : public testing::Test {
 protected:
  JobsTest() { Restart(); }

  void Restart() {
    jobs_.reset();
    jobs_ = Must(JobTable::Open(folder_.path()));
    launcher_ = {};
    supervisor_ = std::make_unique<Supervisor>(*jobs_, launcher_, SupervisorOptions{.slots = 2});
  }

  void Tick(std::chrono::seconds later = {}) {
    ASSERT_OK(supervisor_->Reconcile(Supervisor::Time() + later));
  }

  std::string Submit(const std::string& output, int workers = 2) {
    std::string id = Must(jobs_->Add(SpecFor(output, workers), "")).id();
    Tick();
    return id;
  }

  void Exit(const std::string& id, ExitStatus first, ExitStatus second) {
    launcher_.exits.push_back({id, {{1, first}, {0, second}}});
    Tick();
  }

  v1::Job Job(const std::string& id) { return Must(jobs_->Get(id)); }

  template <typename Request>
  static Request From(const std::string& id, int attempt, int rank = 0) {
    Request request;
    request.mutable_worker()->set_job_id(id);
    request.mutable_worker()->set_attempt(attempt);
    request.mutable_worker()->set_rank(rank);
    return request;
  }

  absl::Status ReportSteps(const std::string& id, int attempt, std::initializer_list<int> steps) {
    auto request = From<v1::ReportRequest>(id, attempt);
    for (const int step : steps) {
      v1::Event& event = *request.add_events();
      event.set_sequence(step);
      event.mutable_step()->set_step(step);
    }
    return jobs_->Report(request);
  }

  void ReportFailure(const std::string& id, const std::string& message) {
    auto request = From<v1::ReportFailureRequest>(id, 1);
    request.set_message(message);
    ASSERT_OK(jobs_->ReportFailure(request));
  }

  test::TemporaryFolder folder_;
  std::unique_ptr<JobTable> jobs_;
  ScriptedLauncher launcher_;
  std::unique_ptr<Supervisor> supervisor_;
};

TEST_F(JobsTest, AJobWaitsUntilItsSlotsAreFree) {
  const std::string first = Submit("a");
  const std::string second = Submit("b");
  EXPECT_EQ(Job(second).state(), v1::JOB_STATE_QUEUED);
  Exit(first, {}, {});
  EXPECT_EQ(Job(first).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(Job(second).state(), v1::JOB_STATE_RUNNING);
  EXPECT_THAT(launcher_.gangs.at(0).slots, ElementsAre(0, 1));
  EXPECT_TRUE(FailsWith(jobs_->Cancel(first), "has already succeeded"));
}

TEST_F(JobsTest, TheFirstCauseIsTheOneShown) {
  const std::string reported = Submit("a");
  ReportFailure(reported, "the disk is full");
  ReportFailure(reported, "connection closed by peer");
  Exit(reported, {.code = 1}, {.signal = SIGKILL});
  EXPECT_EQ(Job(reported).state(), v1::JOB_STATE_FAILED);
  EXPECT_EQ(Job(reported).message(), "the disk is full");

  const std::string crashed = Submit("b");
  ReportFailure(crashed, "connection closed by peer");
  Exit(crashed, {.signal = SIGSEGV}, {.code = 1});
  EXPECT_THAT(Job(crashed).message(), testing::StartsWith("worker 1 was killed by signal 11"));
}

TEST_F(JobsTest, AGangThatCannotStartFailsItsJob) {
  launcher_.start_result = absl::NotFoundError("no vt-worker");
  const v1::Job job = Job(Submit("a"));
  EXPECT_EQ(job.state(), v1::JOB_STATE_FAILED);
  EXPECT_EQ(job.message(), "no vt-worker");
}

TEST_F(JobsTest, AJobThatNoLongerFitsFails) {
  EXPECT_THAT(Job(Submit("a", 3)).message(), testing::HasSubstr("can never run here"));
}

TEST_F(JobsTest, CancellingAsksPolitelyAndThenKills) {
  const std::string running = Submit("a");
  EXPECT_EQ(Must(jobs_->Cancel(Submit("queued"))).state(), v1::JOB_STATE_CANCELLED);
  EXPECT_EQ(Must(jobs_->Cancel(running)).state(), v1::JOB_STATE_CANCELLING);
  Tick();
  Tick(std::chrono::seconds(599));
  EXPECT_THAT(launcher_.signals, ElementsAre(Signal::kSaveAndStop));
  Tick(std::chrono::seconds(600));
  EXPECT_THAT(launcher_.signals, ElementsAre(Signal::kSaveAndStop, Signal::kKill));
  Exit(running, {.signal = SIGKILL}, {.signal = SIGKILL});
  EXPECT_EQ(Must(jobs_->Cancel(running)).state(), v1::JOB_STATE_CANCELLED);
  EXPECT_TRUE(supervisor_->idle());
}

TEST_F(JobsTest, WorkersThatWereStoppedFromOutsideStartAgain) {
  const std::string id = Submit("a");
  Exit(id, {.code = worker_exit::kStopped}, {.code = worker_exit::kStopped});
  EXPECT_EQ(Job(id).attempt(), 2);
  EXPECT_TRUE(FailsWith(ReportSteps(id, 1, {1}), "attempt 1 of job"));
}

TEST_F(JobsTest, DrainingReturnsJobsToTheQueue) {
  const std::string id = Submit("a");
  supervisor_->Drain();
  Tick();
  Exit(id, {.code = worker_exit::kStopped}, {.code = 1});
  EXPECT_EQ(Job(id).state(), v1::JOB_STATE_QUEUED);
  EXPECT_TRUE(supervisor_->idle());
}

TEST_F(JobsTest, ARestartKeepsJobsAndCancellations) {
  const std::string running = Submit("a", 1);
  const std::string cancelling = Submit("b", 1);
  ASSERT_OK(jobs_->Cancel(cancelling).status());
  EXPECT_TRUE(FailsWith(JobTable::Open(folder_.path()), "another vt-server is using"));
  Restart();
  Tick();
  EXPECT_EQ(Job(running).attempt(), 2);
  EXPECT_EQ(Job(cancelling).state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(JobsTest, ARetriedRequestMakesOneJobAndAnOutputHasOneOwner) {
  const std::string request_id = "'); DROP TABLE jobs; --";
  const std::string id = Must(jobs_->Add(SpecFor("a"), request_id)).id();
  Restart();
  EXPECT_EQ(Must(jobs_->Add(SpecFor("a"), request_id)).id(), id);
  EXPECT_TRUE(FailsWith(jobs_->Add(SpecFor("b"), request_id), "was used for another spec"));
  EXPECT_TRUE(FailsWith(jobs_->Add(SpecFor("b/../a"), "other"), "belongs to job " + id));
}

TEST_F(JobsTest, TheEventLogHasNoGapsOrRepeats) {
  const std::string id = Submit("a");
  ASSERT_OK(ReportSteps(id, 1, {1, 2}));
  ASSERT_OK(ReportSteps(id, 1, {1, 2, 3}));
  Exit(id, {}, {});
  Restart();
  std::vector<std::pair<int64_t, int>> seen;
  for (const v1::Event& event : Must(jobs_->Events(id, 2, {})).events) {
    seen.emplace_back(event.cursor(), event.step().step());
  }
  EXPECT_EQ(seen, (decltype(seen){{3, 1}, {4, 2}, {5, 3}, {6, 0}}));
  EXPECT_TRUE(Must(jobs_->Events(id, 6, {})).ended);
  EXPECT_TRUE(absl::IsNotFound(jobs_->Events("nobody", 0, {}).status()));
}

TEST_F(JobsTest, RanksLearnWhereRankZeroListens) {
  const std::string id = Submit("a");
  EXPECT_FALSE(Must(jobs_->Join(From<v1::JoinRequest>(id, 1, 1), {})).has_value());
  auto first = From<v1::JoinRequest>(id, 1);
  first.mutable_rendezvous()->set_port(1234);
  ASSERT_OK(jobs_->Join(first, {}).status());
  const auto joined = Must(jobs_->Join(From<v1::JoinRequest>(id, 1, 1), {}));
  EXPECT_EQ(joined.value_or(v1::JoinResponse()).rendezvous().port(), 1234);
}

TEST_F(JobsTest, ListsInPagesNewestFirst) {
  const std::vector<std::string> ids{Submit("a"), Submit("b"), Submit("c")};
  EXPECT_EQ(Must(jobs_->List("", 2)).back().id(), ids[1]);
  EXPECT_EQ(Must(jobs_->List(ids[1], 2)).at(0).id(), ids[0]);
  EXPECT_TRUE(FailsWith(jobs_->List("nonsense", 2), "page_token"));
}

TEST_F(JobsTest, RefusesADatabaseFromANewerVersion) {
  jobs_.reset();
  ASSERT_OK(Must(Database::Open(folder_.path() / "vtrain.db")).Execute("PRAGMA user_version = 2"));
  EXPECT_TRUE(FailsWith(JobTable::Open(folder_.path()), "was written by a newer vtrain"));
}

}  // namespace
}  // namespace vtrain::server
