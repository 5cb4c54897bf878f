#include <atomic>
#include <cmath>
#include <thread>

#include "server/store/job_reference.h"
#include "server/store/metric_history.h"
#include "tests/server/jobs_fixture.h"

namespace vtrain::server {
namespace {

using test::FailsWith;
using test::Must;
using testing::ElementsAre;

TEST_F(JobsTest, ARetriedRequestMakesOneJobAndAnOutputHasOneOwner) {
  const std::string request_id = "'); DROP TABLE jobs; --";
  const std::string id = Must(jobs_->Add({SpecFor("a"), "ann", request_id})).id();
  Restart();
  EXPECT_EQ(Must(jobs_->Add({SpecFor("a"), "ann", request_id})).id(), id);
  EXPECT_TRUE(FailsWith(jobs_->Add({SpecFor("b"), "ann", request_id}), "used for another spec"));
  EXPECT_TRUE(FailsWith(jobs_->Add({SpecFor("b/../a"), "ann"}), "belongs to job " + id));
  EXPECT_NE(Must(jobs_->Add({SpecFor("c"), "bo", request_id})).id(), id);
}

TEST_F(JobsTest, OneUserCannotFillTheQueue) {
  for (int i = 0; i < kMaxQueued; ++i) Add(SpecFor(std::to_string(i)));
  EXPECT_TRUE(FailsWith(jobs_->Add({SpecFor("more"), "ann"}), "ann has 20 jobs queued"));
  ASSERT_OK(jobs_->Add({SpecFor("more"), "bo"}).status());
}

TEST_F(JobsTest, ResentAndJournalledEventsAreStoredOnce) {
  const std::string id = Submit("a");
  Report(id, {StepEvent(1), StepEvent(2)});
  Restart();
  Report(id, {StepEvent(1), StepEvent(2), StepEvent(3)});
  launcher_.exits.push_back({id, 1, {{0}, {1}}, "", false, {{StepEvent(3), StepEvent(4)}}});
  Tick();
  std::vector<std::pair<int64_t, int>> seen;
  const JobTable::EventPage page = Must(jobs_->Events(id, 2, {}));
  for (const v1::Event& event : *page.events)
    seen.emplace_back(event.cursor(), event.step().step());
  EXPECT_EQ(seen, (decltype(seen){{3, 1}, {4, 2}, {5, 3}, {6, 4}, {7, 0}}));
  EXPECT_TRUE(Must(jobs_->Events(id, 7, {})).ended);
  ASSERT_OK(jobs_->Delete(id).status());
  EXPECT_TRUE(absl::IsNotFound(jobs_->Events(id, 0, {}).status()));
  EXPECT_TRUE(Must(jobs_->store().EventsAfter(id, 0)).empty());
}

TEST_F(JobsTest, AWatcherSeesConcurrentWritersInOneOrderWithoutGaps) {
  constexpr int kWriters = 8, kSteps = 100;
  const std::string id = Submit("a");
  std::vector<std::jthread> writers;
  writers.reserve(kWriters);
  for (int rank = 0; rank < kWriters; ++rank) {
    writers.emplace_back([&, rank] {
      for (int step = 1; step <= kSteps; ++step) {
        ASSERT_OK(Do(id, [&](JobEdit& edit) {
          AppendNew(edit, rank, std::vector{StepEvent(step)});
          return absl::OkStatus();
        }));
      }
    });
  }
  std::vector<int> last_step(kWriters);
  for (int64_t cursor = 2; cursor < 2 + kWriters * kSteps;) {
    const JobTable::EventPage page = Must(jobs_->Events(id, cursor, std::chrono::seconds(1)));
    for (const v1::Event& event : *page.events) {
      ASSERT_EQ(event.cursor(), ++cursor);
      ASSERT_EQ(event.step().step(), ++last_step[event.rank()]);
    }
  }
}

TEST_F(JobsTest, ListsInFilteredPagesThatSurviveADeletion) {
  const std::vector ids{Add(SpecFor("vae-1")), Add(SpecFor("vae-2"), "bo"), Add(SpecFor("unet"))};
  ASSERT_OK(Do(ids[1], Cancel));
  v1::ListJobsRequest request;
  const auto list = [&] {
    const v1::ListJobsResponse page = Must(jobs_->store().List(std::exchange(request, {})));
    request.set_page_token(page.next_page_token());
    std::vector<std::string> found;
    for (const v1::Job& job : page.jobs()) found.push_back(job.id());
    return found;
  };
  request.set_name("vae-*");
  EXPECT_THAT(list(), ElementsAre(ids[1], ids[0]));
  request.set_owner("bo");
  EXPECT_THAT(list(), ElementsAre(ids[1]));
  request.add_states(v1::JOB_STATE_QUEUED);
  EXPECT_THAT(list(), ElementsAre(ids[2], ids[0]));
  request.set_page_size(1);
  EXPECT_THAT(list(), ElementsAre(ids[2]));
  EXPECT_TRUE(FailsWith(jobs_->Delete(ids[0]), "cancel it first"));
  ASSERT_OK(jobs_->Delete(ids[1]).status());
  EXPECT_THAT(list(), ElementsAre(ids[0]));
  request.set_page_token("nonsense");
  EXPECT_TRUE(FailsWith(jobs_->store().List(request), "page_token"));
}

TEST_F(JobsTest, AJobIsFoundByNameOrUniquePrefix) {
  const auto find = [&](const std::string& reference, const std::string& user = "ann") {
    return ResolveReference(jobs_->store(), reference, user);
  };
  const std::string old = Add(SpecFor("1/vae"));
  ASSERT_OK(Do(old, Cancel));
  const std::string anns = Add(SpecFor("2/vae")), bos = Add(SpecFor("3/vae"), "bo");
  EXPECT_EQ(Must(find(old.substr(0, 11))), old);
  EXPECT_EQ(Must(find(old.substr(4))), old);
  EXPECT_EQ(Must(find("vae")), anns);
  EXPECT_EQ(Must(find("v", "bo")), bos);
  EXPECT_TRUE(FailsWith(find("vae", "cy"), "could be several jobs"));
  Add(SpecFor("vae-large"));
  EXPECT_EQ(Must(find("vae")), anns);
  for (const char* reference : {"v", "job-"}) EXPECT_TRUE(FailsWith(find(reference), "several"));
  for (const char* reference : {"", "%", "*"}) EXPECT_TRUE(FailsWith(find(reference), "no job"));
}

TEST_F(JobsTest, HistoryIsDownsampledAndLeavesOutWhatWasUndone) {
  const std::string id = Submit("a");
  std::vector<v1::Event> events;
  const auto attempt = [&](int from, int to, double offset) {
    events.emplace_back().mutable_training_started()->set_step(from);
    for (int step = from; step <= to; ++step) {
      if (step > from) events.push_back(StepEvent(step, step == 1000 ? NAN : step + offset));
      if (step % 300 != 0) continue;
      v1::EvaluationCompleted& scores = *events.emplace_back().mutable_evaluation();
      scores.set_step(step);
      (*scores.mutable_metrics())["val/psnr"] = offset;
    }
  };
  attempt(0, 950, 0);
  attempt(600, 1000, 0.5);
  for (int sequence = 0; v1::Event& event : events) event.set_sequence(++sequence);
  Report(id, events);

  v1::QueryMetricsRequest request;
  const auto points = [&](const std::string& metric) {
    request.clear_metrics();
    request.add_metrics(metric);
    const auto history =
        Must(QueryMetricHistory(jobs_->store(), id, request, [] { return false; }));
    std::vector<std::string> text;
    for (const v1::MetricPoint& p : history.series(0).points()) {
      text.push_back(
          absl::StrCat(p.step(), ": ", p.count(), " of ", p.min(), "<", p.mean(), "<", p.max()));
    }
    return text;
  };
  EXPECT_THAT(points("val/psnr"), ElementsAre("0: 1 of 0<0<0", "300: 1 of 0<0<0",
                                              "600: 1 of 0.5<0.5<0.5", "900: 1 of 0.5<0.5<0.5"));
  request.set_max_points(3);
  EXPECT_THAT(points("loss"), ElementsAre("333: 333 of 1<167<333", "666: 333 of 334<500.099<666.5",
                                          "999: 333 of 667.5<833.5<999.5"));
  request.set_first_step(600);
  request.set_last_step(601);
  EXPECT_THAT(points("loss"), ElementsAre("600: 1 of 600<600<600", "601: 1 of 601.5<601.5<601.5"));
}

TEST_F(JobsTest, RefusesADatabaseThatIsInUseOrFromANewerVersion) {
  EXPECT_TRUE(FailsWith(JobStore::Open(folder_.path()), "another vt-server is using"));
  jobs_.reset();
  ASSERT_OK(Must(Database::Open(folder_.path() / "vtrain.db")).Execute("PRAGMA user_version = 99"));
  EXPECT_TRUE(FailsWith(JobStore::Open(folder_.path()), "was written by a newer vtrain"));
}

}  // namespace
}  // namespace vtrain::server
