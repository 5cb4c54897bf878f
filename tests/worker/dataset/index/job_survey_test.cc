// The files here are only in the cache. There is no decoder, so opening one would be an error.
#include "worker/dataset/index/job_survey.h"

#include <fstream>
#include <set>

#include <absl/cleanup/cleanup.h>
#include <gmock/gmock.h>

#include "common/path_roots.h"
#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"
#include "worker/dataset/index/stamp.h"

namespace vtrain::dataset {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;
using testing::ElementsAre;
using testing::HasSubstr;
using Names = std::set<std::string>;

constexpr const char* kSpec = R"(output: run
data: {train: [{path: train}], clip: {frames: 5, height: 16, width: 16}}
autoencoder: {model: {architecture: wan}}
train: {steps: 1}
)";

Names NamesIn(const Catalog& catalog) {
  Names names;
  for (int i = 0; i < std::ssize(catalog.items()); ++i) names.insert(catalog.sample(i).name);
  return names;
}

class JobSurveyTest : public testing::Test {
 protected:
  JobSurveyTest() { std::ofstream(root_ / "job.yaml") << kSpec; }

  void Remember(const std::string& name, int frames = 25, bool hdr = false) const {
    const media::Location location{.path = root_ / name};
    ProbeCache(root_ / "cache")
        .Remember(location, Must(StampOf(location)),
                  media::Info{frames, 64, 48, false, hdr, 25, {frames, 25}});
  }

  void Add(const std::string& name, int frames = 25, bool hdr = false) const {
    fs::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << name;
    Remember(name, frames, hdr);
  }

  void Link(const std::string& name, const std::string& target) const {
    fs::create_directories((root_ / name).parent_path());
    fs::create_symlink(root_ / target, root_ / name);
    Remember(name);
  }

  absl::StatusOr<Catalogs> Index(const std::vector<std::string>& overrides = {},
                                 const SurveyOptions& options = {}, const PathRoots& roots = {}) {
    const auto spec = Must(spec::Resolve(Must(spec::Load(root_ / "job.yaml", overrides)).spec));
    ConfineProcess(roots);
    const absl::Cleanup release = [] { ConfineProcess({}); };
    auto survey = SurveyJob(spec, options, {root_, root_ / "cache", progress_, stop_.get_token()});
    return survey.ok() ? MakeCatalogs(*std::move(survey)) : survey.status();
  }

  test::TemporaryFolder folder_;
  fs::path root_ = fs::canonical(folder_.path());
  Progress progress_;
  std::stop_source stop_;
};

TEST_F(JobSurveyTest, LeavesOutWhatIsTooShortWhateverTheManifestSays) {
  Add("train/a.mp4");
  Add("more/long.mp4", 9, /*hdr=*/true);
  Add("more/short.mp4", 3);
  std::ofstream(root_ / "more/list.csv")
      << "path,num_frames\nshort.mp4,100\nlong.mp4,2\ngone.mp4,100\n";
  const Catalog train = Must(Index({"data.train[1].path=more/list.csv"})).train;
  EXPECT_THAT(NamesIn(train), ElementsAre("a.mp4", "long.mp4"));
  EXPECT_EQ(train.items()[1].frames, 9);
  EXPECT_EQ(train.items()[1].source, 1);
  EXPECT_THAT(train.left_out,
              ElementsAre(HasSubstr("short.mp4: it has 3 frames, and a clip needs 5"),
                          HasSubstr("gone.mp4: it does not exist")));
  EXPECT_THAT(train.notes, testing::Contains(testing::ContainsRegex("HDR.*long.mp4")));
  EXPECT_EQ(progress_.done, 4);
  EXPECT_EQ(progress_.total, 4);
}

TEST_F(JobSurveyTest, OpensAFileAgainOnceItsSizeOrTimeChanges) {
  const fs::path path = root_ / "train/a.mp4";
  Add("train/a.mp4");
  const fs::file_time_type time = fs::last_write_time(path);
  ASSERT_OK(Index().status());
  fs::last_write_time(path, time + std::chrono::seconds(1));
  EXPECT_TRUE(absl::IsInternal(Index().status()));
  std::ofstream(path) << "shorter";
  fs::last_write_time(path, time);
  EXPECT_TRUE(absl::IsInternal(Index().status()));
}

TEST_F(JobSurveyTest, AFolderOfFramesChangesWithAnyFrame) {
  Add("frames/1.png");
  const media::Location frames{media::Location::Kind::kFrameFolder, root_ / "frames"};
  const uint64_t before = Must(StampOf(frames));
  EXPECT_EQ(Must(StampOf(frames)), before);
  std::ofstream(root_ / "frames/1.png") << "other";
  EXPECT_NE(Must(StampOf(frames)), before);
}

TEST_F(JobSurveyTest, FindsCheapMistakesBeforeItOpensAFile) {
  Add("train/a.mp4");
  std::ofstream(root_ / "train/new.mp4") << "not cached";
  fs::create_directory(root_ / "empty");
  EXPECT_TRUE(FailsWith(Index({"data.validation[0].path=nowhere"}),
                        "data.validation[0].path: " + root_.string() + "/nowhere does not exist"));
  EXPECT_TRUE(FailsWith(Index({"data.train[1].path=empty"}), "empty holds no videos"));
}

TEST_F(JobSurveyTest, RefusesASourceWithoutAUsableFile) {
  Add("train/a.mp4");
  Add("more/b.mp4", 2);
  EXPECT_TRUE(FailsWith(Index({"data.train[1].path=more"}),
                        "data.train[1].path: no usable video among 1 file; "));
}

TEST_F(JobSurveyTest, TheCacheDoesNotOpenAWayOutOfTheRoots) {
  Add("train/a.mp4");
  Add("private/b.mp4");
  Link("train/link.mp4", "private/b.mp4");
  EXPECT_THAT(NamesIn(Must(Index()).train), ElementsAre("a.mp4", "link.mp4"));
  const Catalog train = Must(Index({}, {}, {.read_only = {root_ / "train"}})).train;
  EXPECT_THAT(NamesIn(train), ElementsAre("a.mp4"));
  EXPECT_THAT(train.left_out, ElementsAre(HasSubstr("leads outside the folders")));
}

TEST_F(JobSurveyTest, HoldsOutValidationFilesUnderAnyName) {
  Add("train/a.mp4");
  Add("train/b.mp4");
  Link("val/other.mp4", "train/b.mp4");
  const Catalogs some = Must(Index({"data.validation[0].path=val"}));
  EXPECT_THAT(NamesIn(some.train), ElementsAre("a.mp4"));
  EXPECT_THAT(some.train.left_out, ElementsAre(HasSubstr("b.mp4: it is held out")));
  EXPECT_THAT(NamesIn(some.validation), ElementsAre("other.mp4"));

  const Catalogs all = Must(Index({"data.validation[0].path=train"}));
  EXPECT_THAT(NamesIn(all.train), ElementsAre("a.mp4", "b.mp4"));
  EXPECT_THAT(all.validation.notes, ElementsAre(HasSubstr("its scores are not held out")));
}

TEST_F(JobSurveyTest, ASplitStaysAsFilesAreAddedOrMoved) {
  const std::string split = "data.validation_split=0.25";
  for (int i = 0; i < 12; ++i) Add(absl::StrCat("train/", i, ".mp4"));
  const Catalogs few = Must(Index({split}));
  EXPECT_THAT(NamesIn(few.validation), ElementsAre("4.mp4", "6.mp4", "7.mp4"));
  for (int i = 0; i < 400; ++i) Add(absl::StrCat("moved/", i, ".mp4"));
  const Catalogs many = Must(Index({split, "data.train[0].path=moved"}));
  EXPECT_THAT(NamesIn(many.validation), testing::IsSupersetOf(NamesIn(few.validation)));
  EXPECT_THAT(NamesIn(many.train), testing::IsSupersetOf(NamesIn(few.train)));
  EXPECT_EQ(many.train.items().size() + many.validation.items().size(), 400);
  EXPECT_NEAR(many.validation.items().size(), 100, 25);
}

TEST_F(JobSurveyTest, ASplitMustLeaveBothSidesSomething) {
  Add("train/a.mp4");
  EXPECT_TRUE(FailsWith(Index({"data.validation_split=0.0001"}), "1 usable file holds out none"));
  EXPECT_TRUE(FailsWith(Index({"data.validation_split=0.9999"}), "leaves none to train on"));
}

TEST_F(JobSurveyTest, ValidationAloneNeedsNoTrainingSource) {
  Add("val/a.mp4");
  const Catalogs catalogs = Must(Index({"data.validation[0].path=val"}, {.only_validation = true}));
  EXPECT_THAT(NamesIn(catalogs.validation), ElementsAre("a.mp4"));
}

TEST_F(JobSurveyTest, StopsWhenAsked) {
  Add("train/a.mp4");
  stop_.request_stop();
  EXPECT_TRUE(absl::IsCancelled(Index().status()));
}

}  // namespace
}  // namespace vtrain::dataset
