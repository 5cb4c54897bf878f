// Rows with views and with captions for their frames, and packs of rows.
#include "tests/support/fake_device.h"
#include "tests/worker/engine/encoded_run.h"
#include "worker/engine/input_cache.h"
#include "worker/engine/sample_fields.h"

namespace vtrain::engine {
namespace {

namespace fs = std::filesystem;
using Reads = Encoder::Reads;
using test::CaptionIn;
using test::FailsWith;
using test::Must;
using test::NeverSays;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

at::Tensor ColoursOf(const at::Tensor& pixels) { return pixels.to(at::kFloat).mean({-3, -2}); }

std::vector<std::string> CaptionsIn(const at::Tensor& steps) {
  std::vector<std::string> captions;
  for (const at::Tensor& step : steps.unbind()) captions.push_back(CaptionIn(step));
  return captions;
}

// A row's `pose` is a copy of its video, its `reference` a frame of that video, and `none` blank.
class ViewsTest : public test::EncodedRun {
 protected:
  ViewsTest() {
    fs::copy(root_ / "clips", root_ / "poses");
    script_.inputs.complete = [this](const RowOrigin& origin, data::Row& row) {
      const media::Window still{.first_frame = origin.key ? 6 * origin.key->Below(2) : 0,
                                .size = row.window.size};
      row.views["pose"] = {{.path = root_ / "poses" / Path(row.media.path).filename()}, row.window};
      row.views["reference"] = {row.media, still};
      row.views["none"] = {.window = still};
    };
    script_.encoders.push_back({"posed", Reads::kViews, {"pose"}});
    script_.encoders.push_back({"seen", Reads::kViews, {"reference", "none"}});
    script_.encoders.push_back({"unseen", Reads::kViews, {"reference", "absent"}});
  }

  void ExpectSameBatches(const std::map<uint64_t, data::Batch>& expected) const {
    ASSERT_EQ(expected.size(), 6 * 4);
    for (const auto& [key, batch] : expected) {
      for (const auto& [name, field] : batch) {
        EXPECT_TRUE(log_->batches.at(key).at(name).cpu().equal(field)) << name;
      }
    }
  }
};

TEST_F(ViewsTest, BatchesHoldTheViewsOfTheirOwnClipsOnAnyRanksAndDevice) {
  script_.inputs.pixels = {"pose", "none"};
  script_.inputs.evaluation_pixels = {"video", "reference"};
  overrides_.emplace_back("data.min_crop_area=0.5");
  ASSERT_OK(Start());
  for (const auto& [key, batch] : log_->batches) {
    EXPECT_THAT(batch, ElementsAre(Key("first"), Key("latents"), Key("none"), Key("pose"),
                                   Key("posed"), Key("seen"), Key("text")));
    EXPECT_TRUE(ColoursOf(batch.at("pose")).allclose(batch.at("latents")));
    EXPECT_TRUE(batch.at("posed").equal(batch.at("latents")));
    EXPECT_TRUE(batch.at("none").equal(at::zeros({2, 1, 16, 16, 3}, at::kByte)));
  }
  const data::Batch real = log_->held_out.at(0);
  EXPECT_TRUE(real.at("reference").equal(real.at("video").narrow(1, 0, 1)));
  EXPECT_TRUE(real.at("seen").allclose(ColoursOf(real.at("reference"))));

  const auto alone = log_->batches;
  overrides_.emplace_back("train.parallel=fsdp");
  device_ = test::FakeDevice();
  ASSERT_OK(Start(4));
  ExpectSameBatches(alone);
  // Two of the four ranks run a blank clip beside the last two of six.
  ASSERT_EQ(log_->held_out.size(), 3 * 8);
  for (const data::Batch& batch : log_->held_out) {
    ASSERT_EQ(batch.size(), real.size());
    for (const auto& [name, field] : real) {
      if (name != "text") EXPECT_EQ(batch.at(name).sizes(), field.sizes()) << name;
    }
  }
}

TEST_F(ViewsTest, TheCacheKeepsThemByContentAndThenNoneIsDecoded) {
  validates_ = false;
  ASSERT_OK(Start());
  const auto uncached = log_->batches;
  script_.inputs.cache = root_ / "cache";
  ASSERT_OK(Start(2));
  ExpectSameBatches(uncached);
  EXPECT_EQ(log_->views, 3 * 2 + 3 * 2);  // Each file has two starts, and two references.
  EXPECT_THAT(Notices(), NeverSays("beside"));

  fs::copy(root_ / "clips/a.mp4", root_ / "poses/b.mp4", fs::copy_options::overwrite_existing);
  test::MakeVideo(root_ / "poses/c.mp4", 12, "-vf vflip,negate");
  ASSERT_OK(Start());
  EXPECT_EQ(log_->views, 2);
  EXPECT_EQ(log_->clips, 0);

  const std::string outcome = Outcome();
  programs_ = root_ / "nowhere";
  fs::remove_all(run_.Checkpoint(6));
  ASSERT_OK(Resume());
  EXPECT_EQ(Outcome(), outcome);
  EXPECT_EQ(log_->loads, 0);
}

TEST_F(ViewsTest, AClipWhoseViewCannotBeReadIsReplacedAsTheCacheForesees) {
  Write("poses/b.mp4", "no video");
  ASSERT_OK(Start());
  EXPECT_THAT(Notices(), testing::Contains(testing::AllOf(HasSubstr("another clip replaced"),
                                                          HasSubstr("its 'pose' ("),
                                                          HasSubstr("poses/b.mp4"))));
  EXPECT_THAT(Notices(), testing::Contains(HasSubstr("not scored")));
  for (const auto& [key, batch] : log_->batches) {
    for (const at::Tensor& text : batch.at("text").unbind()) EXPECT_NE(CaptionIn(text), "it is b");
    EXPECT_TRUE(batch.at("posed").equal(batch.at("latents")));
  }
  const auto uncached = log_->batches;
  script_.inputs.cache = root_ / "cache";
  ASSERT_OK(Start(2));
  ExpectSameBatches(uncached);
  EXPECT_THAT(Notices(), NeverSays("beside"));

  // Nor does it matter if nothing reads it.
  std::erase_if(script_.encoders, [](const auto& wanted) { return wanted.field == "posed"; });
  ASSERT_OK(Start());
  EXPECT_THAT(Notices(), NeverSays("pose"));
}

TEST_F(ViewsTest, APromptProbesItsFilesAndFailsAlone) {
  const auto following = [](const Path& path) {
    Prompt prompt{.caption = "dance", .frames = 1, .size = {8, 8}};
    prompt.complete = [path](const Prompt::Probe& probe, data::Row& row) {
      VT_ASSIGN_OR_RETURN(const dataset::Track pose, probe(path));
      row.views["pose"] = {pose.media, {.frames = pose.info.frames, .size = {8, 8}}};
      return absl::OkStatus();
    };
    return prompt;
  };
  test::MakeVideo(root_ / "frames/%d.png", 3);
  script_.inputs.prompts = {following(root_ / "poses/a.mp4"), following(root_ / "frames"),
                            following(root_ / "gone.mp4")};
  script_.inputs.pixels = {"pose"};
  script_.inputs.cache = root_ / "cache";
  ASSERT_OK(Start());
  ASSERT_OK(Start());
  EXPECT_EQ(log_->loads, 0);
  const data::Batch video = Must(log_->prompts.at(0));
  EXPECT_THAT(video, ElementsAre(Key("pose"), Key("posed"), Key("text")));
  EXPECT_EQ(video.at("pose").sizes(), at::IntArrayRef({1, 12, 8, 8, 3}));
  EXPECT_TRUE(video.at("posed").allclose(ColoursOf(video.at("pose"))));
  EXPECT_EQ(Must(log_->prompts.at(1)).at("pose").size(1), 3);
  EXPECT_TRUE(FailsWith(log_->prompts.at(2), "gone.mp4"));
}

TEST_F(ViewsTest, PacksAreWhatTheRecipeMakesOfRowsWhoseClipsNeedNoDecoding) {
  std::atomic<bool> prepared = false;
  std::atomic<int> empty = 0;
  script_.inputs.prepare = [&](const Cancelled&) {
    prepared = true;
    return absl::OkStatus();
  };
  script_.inputs.complete = [&, add_views = script_.inputs.complete](const RowOrigin& origin,
                                                                     data::Row& row) {
    EXPECT_TRUE(prepared);
    add_views(origin, row);
    row.plan = origin.clip.item;
  };
  script_.inputs.collate = [&](std::span<const data::Row> rows) {
    empty += rows.empty() ? 1 : 0;
    at::Tensor colours = at::zeros({1, 5, 3}), text = at::zeros({1, 1});
    std::vector<int64_t> items;
    for (const data::Row& row : rows) {
      EXPECT_FALSE(row.pixels.defined());
      text += row.fields.at("text").sum();
      if (row.prompt) continue;
      colours += row.fields.at("posed");
      items.push_back(std::any_cast<int64_t>(row.plan));
      EXPECT_EQ(row.caption.back(), 'a' + items.back());
    }
    return data::Batch{{"latents", colours},
                       {"first", colours.select(1, 0).clone()},
                       {"text", text},
                       {"host/items", at::tensor(items)}};
  };
  script_.encoders = {{"text", Reads::kCaption}, {"posed", Reads::kViews, {"pose"}}};
  script_.inputs.prompts = {{"\x02", "", 3, {8, 8}}};
  ASSERT_OK(Start());
  EXPECT_EQ(empty, 0);
  const auto alone = log_->batches;
  for (const auto& [key, batch] : alone) EXPECT_EQ(batch.at("host/items").size(0), 2);
  EXPECT_EQ(Must(log_->prompts.at(0)).at("text").item<float>(), 1 + 2);

  script_.inputs.cache = root_ / "cache";
  overrides_.emplace_back("train.parallel=fsdp");
  ASSERT_OK(Start(4));
  ExpectSameBatches(alone);
  EXPECT_EQ(empty, 3 * 2);

  script_.inputs.prepare = [](const Cancelled&) { return Invalid("no tokeniser"); };
  EXPECT_TRUE(FailsWith(Start(2), "no tokeniser"));
}

using FrameCaptionsTest = test::EncodedRun;

TEST_F(FrameCaptionsTest, AFilesOneCaptionServesEachFrameAndIsEncodedOnce) {
  script_.encoders.push_back({"steps", Reads::kFrameCaptions});
  script_.inputs.prompts = {{.frames = 3, .size = {8, 8}, .frame_captions = {"cut", "fry", "cut"}},
                            {.caption = "it is a", .frames = 2, .size = {8, 8}}};
  for (const bool cached : {false, true}) {
    if (cached) script_.inputs.cache = root_ / "cache";
    ASSERT_OK(Start(2));
    for (const auto& [key, batch] : log_->batches) {
      EXPECT_EQ(CaptionsIn(batch.at("steps")[1]), std::vector(5, CaptionIn(batch.at("text")[1])));
    }
    EXPECT_THAT(CaptionsIn(Must(log_->prompts.at(0)).at("steps")[0]),
                ElementsAre("cut", "fry", "cut"));
    EXPECT_THAT(CaptionsIn(Must(log_->prompts.at(1)).at("steps")[0]),
                ElementsAre("it is a", "it is a"));
  }
  EXPECT_EQ(log_->frame_captions, 3 + 2);
}

TEST(FrameCaptions, FollowTheWindow) {
  const dataset::Sample sample{.captions = {"0", "1", "2", " ", "4", "5"}};
  const auto of = [&](const media::Window& window) {
    return FrameCaptionsOf(sample, {.frames = 6, .duration = {6, 24}}, window,
                           {.default_caption = "none"});
  };
  EXPECT_THAT(of({.first_frame = 1, .frames = 3, .stride = 2}), ElementsAre("1", "none", "5"));
  EXPECT_THAT(of({.first_frame = 1, .frames = 2, .fps = {12, 1}}), ElementsAre("2", "4"));
  EXPECT_THAT(of({.frames = 4, .fps = {48, 1}}), ElementsAre("0", "0", "1", "1"));
}

TEST(CacheEntries, KeepTheirReleasedNamesUnlessTheyAreZoomed) {
  data::Row row{.window = {.first_frame = 3, .frames = 5, .size = {16, 32}},
                .frames = 5,
                .content = "content",
                .caption = "a cat"};
  const std::string key = "3 5 1 0/1 32x16 0x1p-1 0x1p-1 5";
  const auto entries = [&](Reads reads) { return EntriesOf({.reads = reads}, row); };
  EXPECT_THAT(entries(Reads::kCaption), ElementsAre(cache::Digest({"caption", "a cat"})));
  EXPECT_THAT(entries(Reads::kFirstFrame),
              ElementsAre(cache::Digest({"first frame", "content", key})));
  const std::vector whole{cache::Digest({"clip", "content", key})};
  EXPECT_EQ(entries(Reads::kClip), whole);
  row.window.zoom = 0.9F;
  EXPECT_NE(entries(Reads::kClip), whole);
}

}  // namespace
}  // namespace vtrain::engine
