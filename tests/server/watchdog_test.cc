#include "server/jobs/watchdog.h"

#include "tests/server/jobs_fixture.h"

namespace vtrain::server {
namespace {

class WatchdogTest : public testing::Test {
 protected:
  WatchdogTest() {
    for (const int rank : {0, 1, 2}) Status(rank).set_activity(v1::ACTIVITY_TRAINING);
  }

  v1::RankStatus& Status(int rank) { return beats_[rank].status; }

  // Lets up to `seconds` pass, in which `alive` report and `moving` work. Returns the first
  // verdict.
  std::string Run(int seconds, const std::vector<int>& alive, const std::vector<int>& moving) {
    for (int i = 0; i < seconds; ++i) {
      for (const int rank : alive) ++beats_[rank].count;
      for (const int rank : moving) Status(rank).set_progress(Status(rank).progress() + 1);
      std::string stall = watchdog_.FindStall(beats_, now_ += absl::Seconds(1));
      if (!stall.empty()) return stall;
    }
    return "";
  }

  // Takes a step a second, and returns all verdicts.
  std::string Train(int steps, double compute_of_rank_2, double data_wait_of_rank_2) {
    std::string verdicts;
    for (int i = 0; i < steps; ++i) {
      for (auto& [rank, beat] : beats_) {
        v1::RankStatus& status = beat.status;
        status.set_timed_steps(status.timed_steps() + 1);
        status.set_compute_seconds(status.compute_seconds() +
                                   (rank == 2 ? compute_of_rank_2 : 0.4));
        if (rank == 2)
          status.set_data_wait_seconds(status.data_wait_seconds() + data_wait_of_rank_2);
      }
      verdicts += watchdog_.FindStraggler(beats_, now_ += absl::Seconds(1));
    }
    return verdicts;
  }

  Heartbeats beats_;
  absl::Duration now_;
  Watchdog watchdog_{SpecFor("a").recovery(), 3, now_};
};

TEST_F(WatchdogTest, LeavesAGangAloneWhileAnyRankMoves) {
  EXPECT_EQ(Run(10'000, {0, 1, 2}, {0}), "");
}

TEST_F(WatchdogTest, NamesASilentRankAtItsDeadline) {
  Status(1).set_step(41);
  Run(1, {0, 1, 2}, {});
  EXPECT_EQ(Run(60, {0, 2}, {0}), "");
  EXPECT_EQ(Run(1, {0, 2}, {0}),
            "worker 1 gave no sign of life for 60 s while training step 42 "
            "(recovery.silence_seconds)");
}

TEST_F(WatchdogTest, NamesTheRankThatTheOthersWaitForByItsOwnPhase) {
  for (const int rank : {0, 1}) Status(rank).set_collectives(1);
  Status(2).set_activity(v1::ACTIVITY_SAVING);
  EXPECT_EQ(Run(1800, {0, 1, 2}, {}), "");
  EXPECT_EQ(Run(1, {0, 1, 2}, {}),
            "worker 2 made no progress for 1800 s while saving step 0 (recovery.save_seconds)");
}

TEST_F(WatchdogTest, RanksMayWaitForOneThatFillsTheCacheAsLongAsItMoves) {
  for (const int rank : {0, 1, 2}) Status(rank).set_activity(v1::ACTIVITY_ENCODING);
  for (const int rank : {0, 2}) Status(rank).set_collectives(1);
  EXPECT_EQ(Run(5000, {0, 1, 2}, {1}), "");
  EXPECT_EQ(Run(901, {0, 1, 2}, {}),
            "worker 1 made no progress for 900 s while filling the cache (recovery.start_seconds)");
}

TEST_F(WatchdogTest, NamesAllWhenAllAreInOneCollective) {
  EXPECT_THAT(Run(601, {0, 1, 2}, {}), testing::StartsWith("workers 0, 1, 2 made no progress"));
}

TEST_F(WatchdogTest, GivesARankThatHasNeverReportedTheStartDeadline) {
  beats_.erase(1);
  EXPECT_EQ(Run(900, {0, 2}, {0}), "");
  EXPECT_EQ(Run(1, {0, 2}, {0}),
            "worker 1 gave no sign of life for 900 s while starting (recovery.start_seconds)");
}

TEST_F(WatchdogTest, NamesAStragglerOnce) {
  EXPECT_EQ(Train(1, 30, 0) + Train(100, 0.5, 0), "");
  EXPECT_EQ(Train(100, 0.4, 0.6),
            "worker 2 is a straggler: it takes 1 s a step against the others' 0.4 s, mostly "
            "waiting for clips");
}

}  // namespace
}  // namespace vtrain::server
