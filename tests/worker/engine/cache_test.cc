#include <csignal>
#include <fstream>
#include <thread>

#include "tests/support/fake_device.h"
#include "tests/worker/engine/encoded_run.h"
#include "worker/cache/content_hashes.h"
#include "worker/engine/cache_share.h"
#include "worker/engine/prompts.h"

namespace vtrain::engine {
namespace {

namespace fs = std::filesystem;
using test::FailsWith;
using test::Must;
using test::NeverSays;
using test::SaysOnce;

// Refuses to write below one folder.
struct FullFolder final : FileSystem {
  explicit FullFolder(const fs::path& full) : folder(full) {}
  absl::StatusOr<std::unique_ptr<WritableFile>> Open(const fs::path& path, Mode mode) override {
    if (path.native().starts_with(folder)) return absl::ResourceExhaustedError("No space left");
    return FileSystem::Open(path, mode);
  }
  std::string folder;
};

class CacheTest : public test::EncodedRun {
 protected:
  // Each of three files has two starts, and one more for evaluation.
  static constexpr int kClips = 9;

  CacheTest() { script_.inputs.cache = cache_; }

  std::string UncachedOutcome(int ranks = 1) {
    script_.inputs.cache = "";
    CHECK_OK(Start(ranks));
    script_.inputs.cache = cache_;
    return Outcome();
  }

  std::vector<fs::path> Entries(const std::string& field) const {
    std::vector<fs::path> entries;
    for (const auto& entry : fs::recursive_directory_iterator(cache_)) {
      const fs::path shelf = entry.path().parent_path().parent_path().filename();
      if (shelf.native().starts_with(field + "-")) entries.push_back(entry.path());
    }
    return entries;
  }

  fs::path cache_ = root_ / "cache";
};

TEST_F(CacheTest, ChangesNoBitEncodesEachThingOnceAndThenNeedsNoEncoder) {
  Write("clips/metadata.jsonl", R"({"path": "a.mp4", "text": ["a", "a again"]}
                                   {"path": "b.mp4", "text": "same"}
                                   {"path": "c.mp4", "text": "same"})");
  script_.inputs.prompts = {{"new", root_ / "clips/a.mp4", 3, {8, 8}}, {"same", "", 3, {8, 8}}};
  overrides_.emplace_back("train.parallel=fsdp");
  const std::string uncached = UncachedOutcome(2);
  ASSERT_OK(Start(2));
  EXPECT_EQ(Outcome(), uncached);
  EXPECT_EQ(log_->clips, kClips);
  EXPECT_EQ(log_->captions, 4);
  EXPECT_FALSE(log_->encoders_met || log_->loaded_in_a_step);
  EXPECT_FALSE(log_->batches.begin()->second.contains("video"));
  EXPECT_THAT(Notices(), SaysOnce("encoders.cache: encoding 23 entries"));
  EXPECT_THAT(Notices(), NeverSays("saves little"));
  ASSERT_OK(Start(2));
  EXPECT_EQ(Outcome(), uncached);
  EXPECT_EQ(log_->loads, 0);
  EXPECT_THAT(Notices(), NeverSays("cache"));

  test::EncodedRecipe recipe({}, script_, *log_);
  const auto prompts = Must(EncodePrompts(recipe.Needs(), at::kCPU, "", [] { return false; }));
  EXPECT_EQ(Must(prompts[0]).size(), 2);
  EXPECT_EQ(log_->loads, 0);
}

TEST_F(CacheTest, AFullOneNeedsNoDecoderUnlessTheRecipeWantsPixels) {
  validates_ = false;
  ASSERT_OK(Start());
  const std::string outcome = Outcome();
  programs_ = root_ / "nowhere";  // A resumed run indexes nothing either.
  fs::remove_all(run_.Checkpoint(6));
  ASSERT_OK(Resume());
  EXPECT_EQ(Outcome(), outcome);
  script_.inputs.video = true;
  fs::remove_all(run_.Checkpoint(6));
  EXPECT_TRUE(FailsWith(Resume(), "vt-decoder"));
}

TEST_F(CacheTest, WorksOnAnotherDevice) {
  device_ = test::FakeDevice();
  script_.inputs.prompts = {{"new", root_ / "clips/a.mp4", 3, {8, 8}}};
  const std::string uncached = UncachedOutcome(2);
  ASSERT_OK(Start(2));
  EXPECT_EQ(Outcome(), uncached);
  EXPECT_THAT(Notices(), NeverSays("failed"));
}

TEST_F(CacheTest, MovingOrPackingTheDatasetEncodesNothing) {
  ASSERT_OK(Start());
  const std::string outcome = Outcome();
  fs::rename(root_ / "clips", root_ / "moved");
  script_.weights = Write("moved/weights.bin", "1");
  const std::vector<std::string> tar{"/usr/bin/env", "tar",           "-C",    root_ / "moved",
                                     "-cf",          root_ / "0.tar", "a.mp4", "a.txt",
                                     "b.mp4",        "b.txt",         "c.mp4", "c.txt"};
  ASSERT_TRUE(Must(RunAndCapture(tar, "", [] { return false; })).exit.Is(0));
  for (const char* source : {"moved", "0.tar"}) {
    for (const char* key : {"train", "validation"}) {
      overrides_.push_back(
          absl::StrCat("data.", key, "=[{path: ", (root_ / source).string(), "}]"));
    }
    ASSERT_OK(Start());
    EXPECT_EQ(log_->loads, 0);
    EXPECT_EQ(Outcome(), outcome);
  }
}

TEST_F(CacheTest, AFolderOfFramesIsEncodedAgainWhenOneFrameChanges) {
  validates_ = false;
  test::MakeVideo(root_ / "frames/one/%d.png", 6);
  script_.inputs.default_caption = "frames";
  overrides_.push_back("data.train=[{layout: frames, path: " + (root_ / "frames").string() + "}]");
  for (const int encoded : {2, 0}) {
    ASSERT_OK(Start());
    EXPECT_EQ(log_->clips, encoded);
  }
  fs::copy_file(root_ / "frames/one/1.png", root_ / "frames/one/4.png",
                fs::copy_options::overwrite_existing);
  ASSERT_OK(Start());
  EXPECT_EQ(log_->clips, 2);
}

TEST_F(CacheTest, WhatIsStaleIsNamedAndNeverUsed) {
  ASSERT_OK(Start());
  const fs::path old_texts = Entries("text").front().parent_path().parent_path();
  script_.tokens = "77";
  ASSERT_OK(Start(2));
  EXPECT_THAT(Notices(),
              SaysOnce("'text' entries are stale", "used: config.tokens was 512 and is 77. ",
                       old_texts.string() + " may be deleted"));
  EXPECT_EQ(log_->captions, 3);
  EXPECT_EQ(log_->clips, 0);

  const auto time = fs::last_write_time(script_.weights);
  fs::last_write_time(Write("weights.txt", "2"), time);
  ASSERT_OK(Start());
  EXPECT_THAT(Notices(), SaysOnce("'latents' entries are stale", "files differ (weights.txt)"));
  EXPECT_EQ(log_->clips, kClips);

  test::MakeVideo(root_ / "clips/b.mp4", 12, "-vf vflip,hue=s=0");
  const std::string uncached = UncachedOutcome(2);
  ASSERT_OK(Start(2));
  EXPECT_THAT(Notices(), SaysOnce("1 file has changed", cache_.string()));
  EXPECT_EQ(log_->clips, kClips / 3);
  EXPECT_EQ(Outcome(), uncached);
}

TEST_F(CacheTest, WeightsThatChangeDuringAFillLeaveNoEntryUnderTheOldOnesName) {
  script_.on_encode = [&](const EncoderInput&) {
    Write("weights.txt", "22");
    return absl::OkStatus();
  };
  EXPECT_TRUE(FailsWith(Start(), "weights.txt has changed since the job began"));
  EXPECT_THAT(Entries("latents"), testing::IsEmpty());
}

TEST_F(CacheTest, ADamagedEntryIsEncodedAgain) {
  ASSERT_OK(Start());
  const std::string outcome = Outcome();
  const std::vector<fs::path> entries = Entries("latents");
  std::fstream(entries[0]).seekp(40).put('\xff').put('\0').put('\xff');
  fs::resize_file(entries[1], 0);
  fs::copy_file(entries[3], entries[2], fs::copy_options::overwrite_existing);
  ASSERT_OK(Start());
  EXPECT_EQ(Outcome(), outcome);
  EXPECT_THAT(Notices(), testing::Contains(testing::HasSubstr("is damaged, and is encoded again")));
  ASSERT_OK(Start());
  EXPECT_EQ(log_->loads, 0);
}

TEST_F(CacheTest, AFullDiskStopsTheFillButNotTraining) {
  FullFolder full(cache_);
  disk_ = &full;
  EXPECT_TRUE(FailsWith(Start(2), "encoders.cache: No space left; give it a folder that has room"));
  disk_ = &real_disk_;
  ASSERT_OK(Start());
  const std::string outcome = Outcome();
  disk_ = &full;
  ASSERT_OK(Start());
  EXPECT_THAT(Notices(), NeverSays("cache"));
  fs::resize_file(Entries("text").front(), 3);
  ASSERT_OK(Start());
  EXPECT_THAT(Notices(), SaysOnce("No space left", "Training goes on"));
  EXPECT_EQ(Outcome(), outcome);
}

TEST_F(CacheTest, TheFillEncodesSubstitutes) {
  validates_ = false;
  overrides_ = {"data.crop=random"};
  std::vector<std::string> outcomes;
  for (const fs::path& cache : {fs::path(), cache_}) {
    // The index has the file, which is damaged by the time that it is first read.
    const std::string video = Must(ReadFile(root_ / "clips/b.mp4"));
    script_.inputs.cache = cache;
    script_.on_needs = [&] { Write("clips/b.mp4", "no video"); };
    ASSERT_OK(Start());
    outcomes.push_back(Outcome());
    Write("clips/b.mp4", video);
  }
  EXPECT_THAT(Notices(), NeverSays("it lacks"));
  EXPECT_EQ(outcomes[0], outcomes[1]);

  fs::remove_all(cache_);
  script_.on_needs = [&] { fs::remove(root_ / "clips/b.mp4"); };
  ASSERT_OK(Start(2));
  EXPECT_THAT(Notices(), testing::Contains(testing::HasSubstr("another clip replaced")));
  EXPECT_THAT(Notices(), NeverSays("it lacks"));
}

TEST_F(CacheTest, AFileThatIsReplacedInMidRunLeavesNoOldPixelsUnderItsNewContent) {
  script_.inputs.video = true;
  script_.inputs.prompts = {{"new", "", 3, {8, 8}}};
  test::MakeVideo(root_ / "new.mp4", 12, "-vf vflip,hue=s=0");
  script_.on_generate = [&](int64_t /*video*/) {
    if (Exists(root_ / "new.mp4")) fs::rename(root_ / "new.mp4", root_ / "clips/b.mp4");
    return absl::OkStatus();
  };
  ASSERT_OK(Start());
  EXPECT_THAT(Notices(), SaysOnce("it lacks the 'latents' of"));
  const std::string uncached = UncachedOutcome();
  ASSERT_OK(Start());
  EXPECT_EQ(Outcome(), uncached);
}

TEST_F(CacheTest, TheFillSaysHowLargeItMayGet) {
  validates_ = false;
  ASSERT_OK(Start());
  EXPECT_THAT(Notices(), SaysOnce("entries, of up to 0.1 GB"));
  EXPECT_THAT(Notices(), NeverSays("are free"));
  fs::remove_all(cache_);
  script_.longest_text = 1'000'000'000'000'000;
  ASSERT_OK(Start(2));
  EXPECT_THAT(Notices(), SaysOnce("of up to 12000000.1 GB"));
  EXPECT_THAT(Notices(), SaysOnce("GB are free there"));
}

TEST_F(CacheTest, OneRankHashesATableAndAllEncodeItsRows) {
  ASSERT_OK(Start());
  const auto files = Must(dataset::Catalog::Read(run_.root() / "index.json"));
  Catalogs catalogs;
  for (int64_t row = 0; row < 3; ++row) {
    dataset::Sample sample = files.sample(row);
    sample.media = {media::Location::Kind::kTableCell, "/0.parquet", row, 0, "video"};
    catalogs.train.Add(sample, files.items()[row]);
  }
  const v1::JobSpec job =
      Must(spec::Resolve(Must(spec::Load(root_ / "job.yaml", overrides_)).spec));
  const auto planner = Must(dataset::Planner::Create(job, catalogs.train.items()));
  std::atomic<size_t> tables = 0;
  test::RunRanksStrictly(2, at::kCPU, [&](const parallel::Group& group) {
    test::EncodedRecipe recipe({}, script_, *log_);
    const auto never = [] { return false; };
    const CacheShare share =
        Must(ShareOfCache({job, recipe, group, nullptr, real_disk_, *this, never}, recipe.Needs(),
                          {catalogs, *planner, 0, 6}, never));
    tables += share.tables.size();
    EXPECT_FALSE(share.clips.empty());
  });
  EXPECT_EQ(tables, 1);
}

TEST_F(CacheTest, AStopOrAFailureOnOneRankEndsTheFillOnAllAndLosesNothing) {
  const std::string uncached = UncachedOutcome(2);
  script_.on_encode = [&](const EncoderInput&) {
    stop_ = true;
    return absl::OkStatus();
  };
  ASSERT_TRUE(absl::IsCancelled(Start(2)));
  int clips = log_->clips;
  EXPECT_GT(clips, 0);
  EXPECT_THAT(log_->batches, testing::IsEmpty());
  script_.on_encode = [](const EncoderInput& input) {
    return input.caption == "it is c" ? Invalid("too odd") : absl::OkStatus();
  };
  EXPECT_TRUE(FailsWith(Resume(2), "c.mp4: too odd"));
  clips += log_->clips;
  script_.on_encode = nullptr;
  ASSERT_OK(Resume(2));
  EXPECT_EQ(clips + log_->clips, kClips);
  EXPECT_EQ(Outcome(), uncached);
}

TEST_F(CacheTest, AKilledFillGoesOnWhereItWas) {
  // The child runs this test anew, and has to be told the parent's cache.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const bool child = !Environment("VT_TEST_CACHE").empty();
  if (child) script_.inputs.cache = Environment("VT_TEST_CACHE");
  setenv("VT_TEST_CACHE", cache_.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  script_.on_encode = [&](const EncoderInput&) {
    if (child && log_->clips == 4) {
      fs::remove_all(root_);
      fs::remove_all(shared_videos.path());
      CHECK_EQ(raise(SIGKILL), 0);
    }
    return absl::OkStatus();
  };
  EXPECT_EXIT(Start().IgnoreError(), testing::KilledBySignal(SIGKILL), "");
  unsetenv("VT_TEST_CACHE");  // NOLINT(concurrency-mt-unsafe)
  const std::string uncached = UncachedOutcome();
  ASSERT_OK(Start());
  EXPECT_EQ(log_->clips, kClips - 4);
  EXPECT_EQ(Outcome(), uncached);
}

TEST_F(CacheTest, OnlyTheStepsToComeAreEncodedAndRareRepeatsAreReported) {
  validates_ = false;
  overrides_ = {"data.crop=random"};
  const std::string uncached = UncachedOutcome();
  fs::remove_all(run_.Checkpoint(6));
  ASSERT_OK(Resume());
  EXPECT_EQ(Outcome(), uncached);
  EXPECT_EQ(log_->clips, 2 * 4);
  EXPECT_THAT(Notices(),
              SaysOnce("take 8 clips, of which 8 differ", "set data.starts and data.crop: center"));
  EXPECT_THAT(Notices(), NeverSays("it lacks"));
}

TEST_F(CacheTest, WritersOfOneRecordNeverShowAReaderAPartOfIt) {
  const cache::Store store(cache_, &real_disk_);
  const std::string record(1 << 18, 'x');
  std::vector<std::jthread> runs;
  runs.reserve(4);
  for (int run = 0; run < 4; ++run) {
    runs.emplace_back([&] {
      for (int i = 0; i < 20; ++i) {
        ASSERT_OK(store.Write("a/b/c", record));
        ASSERT_OK(store.Read("a/b/c").status());
      }
    });
  }
  runs.clear();
  const fs::path old = Write("cache/drafts/1-2-3", ""), fresh = Write("cache/drafts/4-5-6", "");
  fs::last_write_time(old, fs::last_write_time(old) - std::chrono::days(2));
  store.RemoveOldDrafts();
  EXPECT_THAT(Must(ListFolder(cache_ / "drafts")), testing::ElementsAre(fresh));
}

TEST_F(CacheTest, CopiesThatTakeTurnsAtOnePathAreHashedOnceEach) {
  const cache::Store store(cache_, &real_disk_);
  const media::Location place{.path = root_ / "mount/file"};
  const auto mount = [&](const char* machine) {
    fs::remove(root_ / "mount");
    fs::create_directory_symlink(root_ / machine, root_ / "mount");
  };
  Write("one/file", "1");
  Write("two/file", "22");
  for (const bool again : {false, true}) {
    cache::ContentHashes hashes(store);
    for (const char* machine : {"one", "two"}) {
      mount(machine);
      ASSERT_OK(hashes.Of(place, [&] { return again; }).status());
    }
    EXPECT_EQ(hashes.changed(), again ? 0 : 1);
  }
}

TEST_F(CacheTest, EveryKindOfLocationIsHashedByItsContentAndOnlyOnce) {
  using Kind = media::Location::Kind;
  const cache::Store store(cache_, &real_disk_);
  const auto hash = [&](const media::Location& location) {
    return Must(cache::ContentHashes(store).Of(location));
  };
  const std::string big(3 << 20, 'x');
  const std::string file = Write("file", big), table = Write("table", "12" + big + "3");
  EXPECT_EQ(hash({.path = file}), hash({Kind::kByteRange, table, 2, std::ssize(big)}));
  EXPECT_TRUE(cache::ContentHashes(store).Of({.path = file}, [] { return true; }).ok());
  EXPECT_TRUE(absl::IsCancelled(
      cache::ContentHashes(store).Of({.path = table}, [] { return true; }).status()));
  for (const char* name : {"frames/1.png", "frames/2.png", "copy/1.png", "copy/2.png"}) {
    Write(name, fs::path(name).stem());
  }
  const media::Location frames{Kind::kFrameFolder, root_ / "frames"};
  EXPECT_EQ(hash(frames), hash({Kind::kFrameFolder, root_ / "copy"}));
  std::set<std::string> all{hash(frames),
                            hash({.kind = frames.kind, .path = frames.path, .frames_fps = 8}),
                            hash({Kind::kTableCell, table, 0, 0, "video"}),
                            hash({Kind::kTableCell, table, 1, 0, "video"}),
                            hash({Kind::kTableCell, table, 0, 0, "mask"}),
                            hash({Kind::kTableCell, file, 0, 0, "video"})};
  Write("frames/2.png", "other");
  all.insert(hash(frames));
  fs::rename(root_ / "frames/2.png", root_ / "frames/10.png");
  all.insert(hash(frames));
  EXPECT_EQ(all.size(), 8);
}

}  // namespace
}  // namespace vtrain::engine
