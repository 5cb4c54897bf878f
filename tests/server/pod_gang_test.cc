#include "server/launch/kubernetes/pod_gang.h"

#include <csignal>

#include <gmock/gmock.h>

#include "common/worker_exit.h"
#include "server/launch/pod_report.h"

namespace vtrain::server::kubernetes {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr ExitStatus kDone{}, kFailed{.code = worker_exit::kFailed},
    kStopped{.code = worker_exit::kStopped}, kCrash{.signal = SIGSEGV}, kKilled{.signal = SIGKILL};

Json Pod(int index, const Json& state = {{"running", Json::object()}}) {
  Json pod = {{"metadata", {{"name", absl::StrCat("p", index)}}}};
  pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"] = absl::StrCat(index);
  pod["status"]["containerStatuses"][0] = {{"name", "worker"}, {"state", state}};
  return pod;
}

// Both of its ranks end alike.
Json Exited(int index, ExitStatus status) {
  return Pod(index, {{"terminated",
                      {{"message", PodReport({{2 * index, status}, {2 * index + 1, status}})}}}});
}

Json Settled(Json pod, const char* phase = "Failed") {
  pod["status"]["phase"] = phase;
  return pod;
}

Json Ended(int index, ExitStatus status) {
  return Settled(Exited(index, status), status.Is(0) ? "Succeeded" : "Failed");
}

Json EndedByKubelet(Json pod, const char* reason, const char* message) {
  pod["status"].update({{"reason", reason}, {"message", message}});
  pod["status"]["conditions"][0] = {{"type", "DisruptionTarget"},
                                    {"status", "True"},
                                    {"reason", "TerminationByKubelet"},
                                    {"message", message}};
  return pod;
}

Json Deleted(Json pod) {
  pod["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z";
  return pod;
}

class PodGangTest : public testing::Test {
 protected:
  PodGangTest() { gang_.SeeJob(JobState{}); }

  void Pass(int seconds, const std::string& blindness = "") {
    for (int i = 0; i < seconds; ++i) gang_.Advance(now_ += std::chrono::seconds(1), blindness);
  }
  void See(const Json& pod) {
    gang_.SeePods({pod}, /*all=*/false);
    Pass(1);
  }
  void Place() {
    See(Pod(0));
    See(Pod(1));
  }
  const GangExit& Exit() const { return gang_.exit().value(); }

  PodGang gang_{{"job", 1, {0, 1, 2, 3}}, 2, {}};
  Clock::time_point now_;
};

TEST_F(PodGangTest, APodThatHasFinishedLeavesTheOthersAllTheTimeTheyNeed) {
  Place();
  See(Ended(1, kDone));
  Pass(3600);
  EXPECT_THAT(gang_.PodsToKill(), IsEmpty());
  See(Ended(0, kDone));
  EXPECT_EQ(Exit().problem, "");
  EXPECT_THAT(Exit().ranks, IsEmpty());
}

TEST_F(PodGangTest, ACrashIsTheCauseEvenIfItsEchoIsHeardFirst) {
  Place();
  See(Ended(0, kFailed));
  See(Deleted(Ended(1, kCrash)));
  EXPECT_EQ(Exit().problem, "");
  EXPECT_EQ(Exit().ranks.front().rank, 2);
}

TEST_F(PodGangTest, PodsThatAreEndedBecauseOneFailedAreNotTheCause) {
  Place();
  See(Ended(1, kFailed));
  See(Deleted(Pod(0)));
  Pass(5);
  EXPECT_THAT(gang_.PodsToKill(), ElementsAre("p0"));
  See(Deleted(Ended(0, kKilled)));
  EXPECT_FALSE(Exit().blameless);
  EXPECT_EQ(Exit().ranks.front().rank, 2);
}

TEST_F(PodGangTest, AnEvictionIsBlamelessEvenIfTheSaveIsCutShort) {
  Place();
  See(Deleted(Pod(1)));
  Pass(600);
  EXPECT_THAT(gang_.PodsToKill(), IsEmpty());
  See(Ended(0, kFailed));
  See(Deleted(Ended(1, kKilled)));
  EXPECT_TRUE(Exit().blameless);
  EXPECT_EQ(Exit().problem, "pod p1 was deleted");
}

TEST_F(PodGangTest, APodThatVanishesBetweenTwoListsIsBlameless) {
  Place();
  gang_.SeePods({Ended(0, kStopped)}, /*all=*/true);
  Pass(1);
  EXPECT_TRUE(Exit().blameless);
  EXPECT_EQ(Exit().problem, "pod p1 was deleted");
}

TEST_F(PodGangTest, APodThatOutgrowsItsDiskIsCharged) {
  Place();
  Json pod = Ended(1, kKilled);
  pod["status"].update(
      {{"phase", "Failed"}, {"reason", "Evicted"}, {"message", "too much in tmp"}});
  See(pod);
  See(Deleted(Ended(0, kFailed)));
  EXPECT_FALSE(Exit().blameless);
  EXPECT_THAT(Exit().problem, HasSubstr("too much in tmp"));
}

TEST_F(PodGangTest, SoIsOneThatItsMachineEvictsForMemoryEvenIfAllHaveSaved) {
  Place();
  See(Ended(0, kStopped));
  See(Exited(1, kStopped));
  See(EndedByKubelet(Ended(1, kStopped), "Evicted", "The node was low on resource: memory."));
  EXPECT_FALSE(Exit().blameless);
  EXPECT_THAT(Exit().problem, HasSubstr("low on resource: memory"));
}

TEST_F(PodGangTest, AShutdownIsBlamelessEvenIfItIsToldLast) {
  Place();
  See(Ended(0, kFailed));
  Pass(5);
  See(Exited(1, kKilled));
  Pass(5);
  ASSERT_FALSE(gang_.exit());
  See(EndedByKubelet(Ended(1, kKilled), "Terminated", "imminent node shutdown"));
  EXPECT_TRUE(Exit().blameless);
  EXPECT_EQ(Exit().problem, "pod p1 was evicted: imminent node shutdown");
}

TEST_F(PodGangTest, ALastPhaseIsNotAwaitedForLongAndADeletionMeanwhileExcusesNothing) {
  Place();
  See(Exited(1, kKilled));
  See(Deleted(Exited(1, kKilled)));
  See(Ended(0, kFailed));
  Pass(10);
  EXPECT_FALSE(Exit().blameless);
  EXPECT_EQ(Exit().ranks.front().rank, 2);
}

TEST_F(PodGangTest, APodThatObeysAKillBeforeItIsDeletedIsNotTheCause) {
  Place();
  See(Ended(1, kFailed));
  Pass(5);
  EXPECT_TRUE(gang_.killing());
  See(Ended(0, kKilled));
  EXPECT_EQ(Exit().ranks.front().rank, 2);
}

TEST_F(PodGangTest, AContainerThatCannotStartIsChargedWithTheRuntimesWords) {
  See(Settled(Pod(1, {{"terminated", {{"exitCode", 128}, {"message", "vt-keeper: not found"}}}})));
  EXPECT_TRUE(gang_.withdrawn());
  gang_.SeeJob(std::nullopt);
  Pass(1);
  EXPECT_FALSE(Exit().blameless);
  EXPECT_EQ(Exit().ranks.front().rank, 2);
  EXPECT_EQ(Exit().ranks.front().last_output, "vt-keeper: not found");
}

TEST_F(PodGangTest, TimeInAQueueOrOutOfSightDoesNotCountAgainstPlacement) {
  gang_.SeeJob(JobState{.suspended = true});
  Pass(2000);
  EXPECT_THAT(gang_.gang().waiting, HasSubstr("suspended"));
  gang_.SeeJob(JobState{});
  Pass(2000, "no API server");
  EXPECT_EQ(gang_.gang().waiting, "no API server");
  EXPECT_EQ(gang_.gang().unseen, "no API server");
  Pass(899);
  EXPECT_FALSE(gang_.withdrawn());
  Pass(2);
  EXPECT_TRUE(gang_.withdrawn());
  gang_.SeeJob(std::nullopt);
  Pass(1);
  EXPECT_TRUE(Exit().blameless);
  EXPECT_EQ(Exit().problem, "it was not placed within 15m: 0 of its 2 pods have started");
}

TEST_F(PodGangTest, AnAdoptedJobWhoseSecretWasNeverMadeIsGivenUpAtOnce) {
  const Json pod = Pod(0, {{"waiting", {{"message", "secret \"-\" not found"}}}});
  See(pod);
  EXPECT_FALSE(gang_.withdrawn());
  gang_ = PodGang({"job", 1, {0}, /*adopted=*/true}, 1, {});
  See(pod);
  EXPECT_TRUE(gang_.withdrawn());
}

TEST(PodReportTest, TheLargestPodsLongestWordsFitAndKeepTheCause) {
  std::vector<GangExit::Rank> ranks;
  ranks.reserve(kMostWorkersInPod);
  for (int rank = 0; rank < kMostWorkersInPod; ++rank) {
    ranks.push_back({60000 + rank,
                     {.code = 1 + rank % 2},
                     "cause" + std::string(2000, '\x01'),
                     false,
                     "warning" + std::string(900, 'x')});
  }
  const std::string report = PodReport(ranks);
  EXPECT_LE(report.size(), 3000);
  ranks = ParsePodReport(report);
  ASSERT_EQ(ranks.size(), kMostWorkersInPod);
  EXPECT_THAT(ranks[0].last_output, testing::StartsWith("cause"));
  EXPECT_THAT(ranks[1].last_output, testing::StartsWith("cause"));
  EXPECT_THAT(ranks[0].nccl_warnings, testing::StartsWith("warning"));
  EXPECT_THAT(ParsePodReport(R"({"ranks": [[0, 1, 0, false, "older"]]})"), testing::SizeIs(1));
  EXPECT_THAT(ParsePodReport(report.substr(1)), IsEmpty());
}

}  // namespace
}  // namespace vtrain::server::kubernetes
