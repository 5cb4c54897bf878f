#include "common/path_roots.h"
#include "tests/support/fake_device.h"
#include "tests/worker/engine/encoded_run.h"
#include "worker/engine/prompts.h"
#include "worker/engine/sample_fields.h"

namespace vtrain::engine {
namespace {

using test::CaptionIn;
using test::FailsWith;
using test::Must;
using test::SaysOnce;
using testing::ElementsAre;

class InputsTest : public test::EncodedRun {
 protected:
  InputsTest() { script_.inputs.video = true; }

  // Each file's captions name it, and its `label` is its number.
  void UseManifest() {
    Write("clips/metadata.jsonl",
          R"({"path": "a.mp4", "text": ["a", "a again"], "label": 0, "box": [[1, 2], [3, 4.5]]}
             {"path": "b.mp4", "text": "b is longer", "label": 1, "box": [[0, 0], [0, 0]]}
             {"path": "c.mp4", "text": "c", "label": 2, "box": [[0, 0], [0, 0]]})");
    script_.inputs.columns = {{"label", at::kLong, {}}, {"box", at::kFloat, {2, 2}}};
  }

  std::set<std::string> TrainedCaptions() const {
    std::set<std::string> captions;
    for (const auto& [key, batch] : log_->batches) {
      for (const at::Tensor& text : batch.at("text").unbind()) captions.insert(CaptionIn(text));
    }
    return captions;
  }

  void ExpectFieldsOfOneSample(const data::Batch& batch) const {
    const at::Tensor colours = batch.at("video").to(at::kFloat).mean({2, 3});
    EXPECT_TRUE(batch.at("latents").allclose(colours));
    EXPECT_TRUE(batch.at("first").allclose(colours.select(1, 0) + 5));
    for (int64_t i = 0; i < colours.size(0); ++i) {
      const auto label = batch.at("label")[i].item<int64_t>();
      EXPECT_EQ(CaptionIn(batch.at("text")[i])[0], 'a' + label);
      EXPECT_EQ(batch.at("box")[i][1][1].item<float>(), label == 0 ? 4.5 : 0);
    }
  }
};

TEST_F(InputsTest, BatchesHoldEachFieldOfTheSameSampleOnAnyRanks) {
  UseManifest();
  ASSERT_OK(Start());
  EXPECT_EQ(log_->loads, 2);
  EXPECT_THAT(TrainedCaptions(), ElementsAre("a", "a again", "b is longer", "c"));
  ASSERT_EQ(log_->held_out.size(), 3 * 6);
  for (const data::Batch& batch : log_->held_out) {
    ExpectFieldsOfOneSample(batch);
    EXPECT_NE(CaptionIn(batch.at("text")[0]), "a again");
  }
  const std::map<uint64_t, data::Batch> alone = log_->batches;
  ASSERT_EQ(alone.size(), 6 * 4);
  // Four ranks have six held-out clips, so two of them run a blank one.
  overrides_.emplace_back("train.parallel=fsdp");
  ASSERT_OK(Start(4));
  for (const auto& [key, batch] : alone) {
    ExpectFieldsOfOneSample(batch);
    for (const auto& [name, field] : batch) EXPECT_TRUE(log_->batches[key][name].equal(field));
  }
}

TEST_F(InputsTest, ASubstituteBringsItsOwnCaptionAndColumns) {
  UseManifest();
  script_.on_needs = [&] { std::filesystem::remove(root_ / "clips/b.mp4"); };
  ASSERT_OK(Start());
  EXPECT_THAT(TrainedCaptions(), ElementsAre("a", "a again", "c"));
  for (const auto& [key, batch] : log_->batches) ExpectFieldsOfOneSample(batch);
}

TEST_F(InputsTest, MissingCaptionsAreCountedAndAllMissingAreRefused) {
  validates_ = false;
  std::filesystem::remove(root_ / "clips/a.txt");
  Write("clips/b.txt", " \n");
  ASSERT_OK(Start(2));
  EXPECT_THAT(Notices(),
              SaysOnce("2 of 3 files have no caption", "a.mp4", "b.mp4", "empty prompt"));
  EXPECT_THAT(Notices(), SaysOnce("no caption"));
  EXPECT_THAT(TrainedCaptions(), ElementsAre("", "it is c"));
  std::filesystem::remove(root_ / "clips/c.txt");
  EXPECT_TRUE(FailsWith(Start(2), "or set encoders.default_caption"));
  script_.inputs.default_caption = "a clip";
  ASSERT_OK(Start());
  EXPECT_THAT(Notices(), SaysOnce("3 of 3 files", "encoders.default_caption is used"));
  EXPECT_THAT(TrainedCaptions(), ElementsAre("a clip"));
}

TEST_F(InputsTest, AnEncodersRemarkIsMadeOnceByAllRanks) {
  script_.on_encode = [](const EncoderInput& input) {
    if (!input.caption.empty()) input.remark("how odd");
    return absl::OkStatus();
  };
  ASSERT_OK(Start(2));
  EXPECT_THAT(Notices(), SaysOnce(".mp4: how odd"));
}

TEST_F(InputsTest, AResumeRefusesOtherEncodersButNotMovedOrUnlistedOnes) {
  ASSERT_OK(Start());
  std::filesystem::remove_all(run_.Checkpoint(6));
  script_.files = absl::UnavailableError("the hub is down");
  ASSERT_OK(Resume());
  script_.files = absl::OkStatus();
  Write("weights.txt", "2");
  script_.inputs.cache = root_ / "cache";
  EXPECT_TRUE(FailsWith(Resume(2), "other files for the 'latents' encoder"));
  EXPECT_EQ(log_->loads, 0);
  script_.weights = Write("moved.txt", "1");
  ASSERT_OK(Resume());

  Write("moved.txt", "2");
  std::filesystem::rename(run_.Checkpoint(4), root_ / "kept");
  overrides_.push_back("resume_from.checkpoint=" + (root_ / "kept").string());
  EXPECT_TRUE(FailsWith(Start(), "init_from"));
}

TEST_F(InputsTest, ABadColumnIsRefusedBeforeAnyWork) {
  Write("clips/metadata.csv", "path,text,label\na.mp4,a,1\nb.mp4,b,\nc.mp4,c,3\n");
  script_.inputs.columns = {{"label", at::kLong, {}}};
  EXPECT_TRUE(FailsWith(Start(2), "b.mp4 has no value in the column 'label'"));
  Write("clips/metadata.csv", "path,text,label\na.mp4,a,1\nb.mp4,b,2\nc.mp4,c,cat\n");
  EXPECT_TRUE(FailsWith(Start(), "c.mp4 has 'cat' in the column 'label', which needs a number"));
  EXPECT_EQ(log_->loads, 0);
}

TEST(Columns, TakeOnlyValuesThatFitTheTypeAndTheShape) {
  const auto parse = [](const std::string& text, at::ScalarType type, std::vector<int64_t> shape) {
    return ColumnOf({.fields = {{"x", text}}}, {"x", type, std::move(shape)});
  };
  EXPECT_EQ(Must(parse("9007199254740993", at::kLong, {})).item<int64_t>(), 9007199254740993);
  EXPECT_EQ(Must(parse("3.0", at::kInt, {1})).item<int>(), 3);
  EXPECT_TRUE(Must(parse("True", at::kBool, {})).item<bool>());
  EXPECT_TRUE(Must(parse(R"([".5", 2])", at::kFloat, {2})).equal(at::tensor({0.5F, 2.0F})));
  for (const char* text : {"1.5", "256", "-1", "", "nan", "[1]", "1 2"}) {
    EXPECT_FALSE(parse(text, at::kByte, {}).ok()) << text;
  }
  for (const char* text :
       {"1", "[1]", "[1, 2, 3]", "[[1, 2], 3]", "[1, null]", "[1, 1e39]", "[1,"}) {
    EXPECT_FALSE(parse(text, at::kFloat, {2}).ok()) << text;
  }
}

TEST_F(InputsTest, AnEncodersErrorNamesTheFile) {
  script_.on_encode = [](const EncoderInput& input) {
    return input.caption == "it is b" ? Invalid("too odd") : absl::OkStatus();
  };
  EXPECT_TRUE(FailsWith(Start(), "b.mp4: too odd"));
}

TEST_F(InputsTest, APromptFailsAloneAndNoEncoderStaysLoaded) {
  script_.inputs.prompts = {{"one", root_ / "clips/a.mp4", 9, {8, 8}},
                            {"two", Write("bad.png", "no image"), 9, {8, 8}},
                            {""},
                            {"huge"},
                            {"outside", shared_videos.path() / "a.mp4", 9, {8, 8}}};
  script_.on_encode = [](const EncoderInput& input) {
    TORCH_CHECK(input.caption != "huge", "out of memory");
    return absl::OkStatus();
  };
  test::RecipeLog log;
  test::EncodedRecipe recipe({}, script_, log);
  ConfineProcess(PathRoots{{root_}}.For(""));
  const auto prompts =
      Must(EncodePrompts(recipe.Needs(), test::FakeDevice(), VT_PROGRAMS, [] { return false; }));
  ConfineProcess({});
  EXPECT_THAT(Must(prompts[0]), ElementsAre(testing::Key("first"), testing::Key("text")));
  EXPECT_EQ(prompts[0]->at("first").sizes(), at::IntArrayRef({1, 3}));
  EXPECT_EQ(prompts[0]->at("first").device(), test::FakeDevice());
  EXPECT_EQ(CaptionIn(prompts[0]->at("text")[0]), "one");
  EXPECT_TRUE(FailsWith(prompts[1], "bad.png"));
  EXPECT_THAT(Must(prompts[2]), ElementsAre(testing::Key("text")));
  EXPECT_TRUE(FailsWith(prompts[3], "out of memory"));
  EXPECT_TRUE(FailsWith(prompts[4], "leads outside"));
  EXPECT_FALSE(log.encoders_met || recipe.AnyLoaded());
}

}  // namespace
}  // namespace vtrain::engine
