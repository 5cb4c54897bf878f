#include <cmath>
#include <limits>
#include <random>

#include <absl/strings/str_format.h>

#include "common/worker_exit.h"
#include "server/metrics/service_metrics.h"
#include "tests/server/jobs_fixture.h"

namespace vtrain::server {
namespace {

// By name without "vtrain_", and then the labels' values but for the job's id and name.
using Samples = std::map<std::string, double>;

Samples Flatten(const std::vector<prometheus::MetricFamily>& families) {
  Samples samples;
  for (const prometheus::MetricFamily& family : families) {
    for (const prometheus::ClientMetric& sample : family.metric) {
      std::string key = family.name.substr(std::string_view("vtrain_").size());
      for (const auto& [name, value] : sample.label) {
        if (!name.starts_with("job_")) key += " " + value;
      }
      samples[key] = sample.gauge.value + sample.counter.value +
                     static_cast<double>(sample.histogram.sample_count);
    }
  }
  return samples;
}

class TallyTest : public testing::Test {
 protected:
  TallyTest() {
    Enter(v1::JOB_STATE_QUEUED, 0);
    Enter(v1::JOB_STATE_RUNNING, 10);
    Start(1, 0);
  }

  void Enter(v1::JobState state, int second) {
    v1::Event event;
    event.mutable_time()->set_seconds(second);
    event.mutable_state_changed()->set_state(state);
    tally_.Add(event);
  }

  void Start(int attempt, int step) {
    v1::Event event;
    event.set_attempt(attempt);
    event.mutable_training_started()->set_step(step_ = step);
    tally_.Add(event);
  }

  void Step(double seconds, const Samples& values = {}, double loss = 1) {
    v1::Event event = StepEvent(++step_, loss);
    event.mutable_step()->set_step_seconds(seconds);
    event.mutable_step()->mutable_metrics()->insert(values.begin(), values.end());
    tally_.Add(event);
  }

  void Saved(int step) {
    v1::Event event;
    event.mutable_checkpoint()->set_step(step);
    tally_.Add(event);
  }

  Samples At(int second = 1000) const {
    Scrape scrape;
    tally_.WriteTo(scrape, {}, absl::FromUnixSeconds(second));
    return Flatten(scrape.Take());
  }

  JobTally tally_;
  int step_ = 0;
};

TEST_F(TallyTest, GoodputLeavesOutWhatARestartARollbackASkipOrAFailureLoses) {
  for (const double seconds : {1, 2, 4}) Step(seconds);
  Saved(2);  // Written while step 3 ran.
  EXPECT_EQ(At().at("job_unsaved_seconds"), 4);
  Enter(v1::JOB_STATE_QUEUED, 30);
  EXPECT_EQ(At(35).at("job_waiting_seconds"), 5);
  Enter(v1::JOB_STATE_RUNNING, 100);
  Start(2, 2);
  Step(8);
  Step(16, {{"skipped", 1}}, std::nan(""));
  Start(2, 2);
  Step(32, {{"skipped", 1}, {"loss_scale", 1024}});
  Step(64);
  Saved(4);
  Step(128);
  EXPECT_EQ(At(400).at("job_held_seconds_total"), 20 + 300);
  Enter(v1::JOB_STATE_FAILED, 500);
  const Samples expected{{"job_held_seconds_total", 420},
                         {"job_queued_seconds_total", 80},
                         {"job_training_seconds_total", 255},
                         {"job_kept_seconds", 1 + 2 + 64},
                         {"job_lost_seconds_total restart", 4},
                         {"job_lost_seconds_total rollback", 8},
                         {"job_lost_seconds_total skip", 16 + 32},
                         {"job_lost_seconds_total end", 128},
                         {"job_skipped_steps_total not_finite", 1},
                         {"job_skipped_steps_total overflow", 1},
                         {"job_rollbacks_total", 1},
                         {"job_steps_total", 8}};
  for (const auto& [name, value] : expected) EXPECT_EQ(At().at(name), value) << name;
}

TEST_F(TallyTest, KeptTimeIsThatOfEachStepsLastRun) {
  std::mt19937 random(7);
  std::vector<double> sum_at{0};
  std::vector<int> checkpoints{0};
  for (int attempt = 1, round = 0; round < 2000; ++round) {
    if (const int dice = static_cast<int>(random() % 20); dice < 16) {
      Step(dice);
      sum_at.push_back(sum_at.back() + dice);
    } else if (dice < 19) {
      checkpoints.push_back(std::max<int>(checkpoints.back(), step_ - (dice - 16)));
      Saved(checkpoints.back());
    } else {
      if (checkpoints.size() > 1 && random() % 2 == 0) checkpoints.pop_back();  // Damaged.
      Start(++attempt, checkpoints.back());
      sum_at.resize(step_ + 1);
    }
    const Samples now = At();
    ASSERT_EQ(now.at("job_kept_seconds"), sum_at.back());
    ASSERT_EQ(now.at("job_unsaved_seconds"), sum_at.back() - sum_at[checkpoints.back()]);
    ASSERT_EQ(now.at("job_training_seconds_total") - now.at("job_lost_seconds_total restart"),
              sum_at.back());
  }
}

TEST_F(TallyTest, ACheckpointThatWasNeverAnnouncedStillKeepsItsSteps) {
  for (const double seconds : {1, 2, 4}) Step(seconds);
  Start(2, 2);
  EXPECT_EQ(At().at("job_kept_seconds"), 3);
  EXPECT_EQ(At().at("job_unsaved_seconds"), 0);
}

TEST_F(TallyTest, ABadDurationSpoilsNoCounter) {
  for (const double seconds : {std::nan(""), -1.0, std::numeric_limits<double>::infinity(), 2.0}) {
    Step(seconds, {{"forward_seconds", seconds}});
  }
  EXPECT_EQ(At().at("job_training_seconds_total"), 2);
  EXPECT_EQ(At().at("job_phase_seconds_total forward"), 2);
}

TEST_F(TallyTest, AValueOfSomeStepsStaysForAHundredAndASkipForOne) {
  Step(1, {{"discriminator/loss", 3}, {"skipped", 1}});
  EXPECT_EQ(At().at("job_metric skipped"), 1);
  for (int i = 0; i < 99; ++i) Step(1);
  EXPECT_EQ(At().at("job_metric discriminator/loss"), 3);
  EXPECT_FALSE(At().contains("job_metric skipped"));
  Step(1);
  EXPECT_FALSE(At().contains("job_metric discriminator/loss"));
}

TEST_F(TallyTest, AFloodOfNamesIsCappedAndLeavesRoomForTheEngines) {
  const size_t before = At().size();
  Samples flood{{std::string(kMaxLabelBytes + 1, 'a'), 1}};
  for (int i = 0; i < 100; ++i) flood[absl::StrFormat("term%03d", i)] = i;
  Step(1, flood);
  EXPECT_EQ(At().at("job_omitted_metrics"), 101 - NamedValues::kPlaces);
  EXPECT_EQ(At().at("job_metric term063"), 63);
  Step(1, {{"another", 1}, {"critic/lr", 0.5}});
  EXPECT_EQ(At().at("job_metric critic/lr"), 0.5);
  EXPECT_EQ(At().size(), before + NamedValues::kPlaces + 1);
}

TEST(Scrape, ALongLabelIsCutBetweenCharacters) {
  Scrape scrape;
  const std::string start(kMaxLabelBytes - 1, 'a');
  scrape.Gauge("name", "help", {{"text", start + "\u20ac"}}, 1);
  EXPECT_EQ(scrape.Take()[0].metric[0].label[0].value, start);
}

class MetricsTest : public JobsTest {
 protected:
  // The table stamps events with the real time.
  ServiceMetrics Open() {
    return {*jobs_, bulletin_, 2, [this] { return absl::Now() + (ahead_ += each_look_); }};
  }

  absl::Duration ahead_, each_look_;
};

TEST_F(MetricsTest, AJobsSeriesGoFiveMinutesAfterItsEnd) {
  const ServiceMetrics metrics = Open();
  const size_t without_jobs = Flatten(metrics.Collect()).size();
  const std::string id = Submit("a");
  Report(id, {StepEvent(1, 0.5)});
  v1::WorkerId worker;
  worker.set_job_id(id);
  worker.set_attempt(1);
  bulletin_.NoteHeartbeat(worker, {});
  EXPECT_TRUE(Flatten(metrics.Collect()).contains("rank_steps_total 0"));
  Exit(id, {.code = worker_exit::kDone}, {.code = worker_exit::kDone});
  ahead_ = absl::Minutes(3);
  Samples samples = Flatten(metrics.Collect());
  EXPECT_EQ(samples.at("job_loss"), 0.5);
  EXPECT_EQ(samples.at("job_info ann succeeded"), 1);
  EXPECT_FALSE(samples.contains("rank_steps_total 0"));
  ahead_ = absl::Minutes(5) + absl::Seconds(1);
  samples = Flatten(metrics.Collect());
  EXPECT_EQ(samples.size(), without_jobs);
  EXPECT_EQ(samples.at("jobs succeeded"), 1);
}

TEST_F(MetricsTest, ANewCoordinatorShowsAJobsCountersWholeOrNotAtAll) {
  const std::string id = Submit("a");
  std::vector<v1::Event> steps;
  for (int step = 1; step <= 300; ++step) steps.push_back(StepEvent(step));
  Report(id, steps);
  Restart();
  const ServiceMetrics metrics = Open();
  each_look_ = absl::Seconds(10);  // Leaves time for one page of events.
  Samples samples = Flatten(metrics.Collect());
  EXPECT_EQ(samples.at("job_step"), 300);
  EXPECT_FALSE(samples.contains("job_steps_total"));
  samples = Flatten(metrics.Collect());
  EXPECT_EQ(samples.at("job_steps_total"), 300);
  EXPECT_EQ(samples.at("queue_wait_seconds"), 0);
}

TEST_F(MetricsTest, EachWaitIsCountedOnceAndStreamsHaveNoLatency) {
  ServiceMetrics metrics = Open();
  Submit("a");
  Submit("b");
  metrics.CountRpc("GetJob", absl::NotFoundError(""), std::chrono::seconds(1));
  metrics.CountRpc("WatchJob", absl::OkStatus(), std::chrono::hours(1));
  metrics.Collect();
  const Samples samples = Flatten(metrics.Collect());
  EXPECT_EQ(samples.at("queue_wait_seconds"), 1);
  EXPECT_EQ(samples.at("slots_wanted"), 2);
  EXPECT_EQ(samples.at("rpcs_total NOT_FOUND GetJob"), 1);
  EXPECT_EQ(samples.at("rpc_duration_seconds GetJob"), 1);
  EXPECT_FALSE(samples.contains("rpc_duration_seconds WatchJob"));
}

}  // namespace
}  // namespace vtrain::server
