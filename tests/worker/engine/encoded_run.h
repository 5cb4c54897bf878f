#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "tests/support/ffmpeg_command.h"
#include "tests/support/strict_backend.h"
#include "tests/support/temporary_folder.h"
#include "tests/worker/engine/encoded_recipe.h"
#include "tests/worker/engine/tiny_job.h"
#include "worker/cache/digest.h"
#include "worker/engine/trainer.h"

namespace vtrain::test {

// Trains an EncodedRecipe on clips/a.mp4, b.mp4 and c.mp4, with a caption each.
class EncodedRun : public testing::Test, protected report::EventSink {
 protected:
  using Path = std::filesystem::path;

  EncodedRun() {
    for (const auto& [name, filter] :
         {std::pair("a", "null"), {"b", "negate"}, {"c", "hue=h=90"}}) {
      const Path video = shared_videos.path() / absl::StrCat(name, ".mp4");
      if (!Exists(video)) MakeVideo(video, 12, absl::StrCat("-vf ", filter));
      Write(absl::StrCat("clips/", name, ".txt"), absl::StrCat("it is ", name));
      std::filesystem::copy(video, root_ / "clips");
    }
    script_.weights = Write("weights.txt", "1");
  }

  Path Write(const Path& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    CHECK_OK(FileSystem().WriteFile(root_ / name, text));
    return root_ / name;
  }

  // Goes on with the run in the folder, if there is one. All ranks must end alike.
  absl::Status Resume(int ranks = 1) {
    log_ = std::make_unique<RecipeLog>();
    events_.clear();
    v1::JobSpec spec = Must(spec::Resolve(Must(spec::Load(WriteTinyJob(root_), overrides_)).spec));
    if (!validates_) spec.mutable_data()->clear_validation();
    VT_ASSIGN_OR_RETURN(const auto attempt, checkpoint::Attempt::Claim(*disk_, run_));
    std::vector<absl::Status> results(ranks);
    RunRanksStrictly(ranks, device_, [&](const parallel::Group& group) {
      EncodedRecipe recipe(spec.optimizer(), script_, *log_);
      const auto stop = [&] {
        // A rank asks this while it waits for the others' files.
        LetOtherRanksRun();
        return stop_ && group.rank() + 1 == ranks;
      };
      results[group.rank()] =
          engine::Train({spec, recipe, group, group.rank() == 0 ? &attempt : nullptr, *disk_, *this,
                         stop, [] { return false; }, programs_});
    });
    EXPECT_THAT(results, testing::Each(results.front()));
    stop_ = false;
    return results.front();
  }

  absl::Status Start(int ranks = 1) {
    std::filesystem::remove_all(run_.root());
    return Resume(ranks);
  }

  // Digests of the last checkpoint's tensors, and every score of the last attempt.
  std::string Outcome() const {
    std::string outcome;
    for (const Path& file : Must(ListFolder(run_.Checkpoint(6)))) {
      if (file.extension() == ".safetensors") outcome += cache::Digest({Must(ReadFile(file))});
    }
    CHECK(!outcome.empty());
    for (const v1::EvaluationCompleted& evaluation : Evaluations()) {
      for (const auto& [name, value] : evaluation.metrics()) outcome += ShortestDecimal(value);
    }
    return outcome;
  }

  std::vector<std::string> Notices() const {
    std::vector<std::string> notices;
    for (const v1::Event& event : events_) {
      if (event.has_notice()) notices.push_back(event.notice().message());
    }
    return notices;
  }

  std::vector<v1::EvaluationCompleted> Evaluations() const {
    std::vector<v1::EvaluationCompleted> evaluations;
    for (const v1::Event& event : events_) {
      if (event.has_evaluation()) evaluations.push_back(event.evaluation());
    }
    return evaluations;
  }

  // Shared, since starting FFmpeg takes longer than a run.
  static inline const TemporaryFolder shared_videos;
  TemporaryFolder folder_;
  Path root_ = folder_.path();
  checkpoint::RunFolder run_{root_ / "run"};
  RecipeScript script_;
  std::vector<std::string> overrides_{"data.starts=2", "data.batch_size=2"};
  Path programs_ = VT_PROGRAMS;
  bool validates_ = true;
  at::Device device_ = at::kCPU;
  FileSystem real_disk_;
  FileSystem* disk_ = &real_disk_;
  std::atomic<bool> stop_ = false;  // Only the last rank is told.
  std::unique_ptr<RecipeLog> log_;

 private:
  void Emit(v1::Event event) override {
    const std::scoped_lock lock(mutex_);
    events_.push_back(std::move(event));
  }

  std::mutex mutex_;
  std::vector<v1::Event> events_;
};

// Matches notices of which exactly one has all these texts.
template <typename... Texts>
auto SaysOnce(const Texts&... texts) {
  return testing::Contains(testing::AllOf(testing::_, testing::HasSubstr(texts)...)).Times(1);
}

inline auto NeverSays(const std::string& text) {
  return testing::Not(testing::Contains(testing::HasSubstr(text)));
}

// Of one sample's `text`.
inline std::string CaptionIn(const at::Tensor& text) {
  std::string caption;
  for (int64_t i = 1; i < text.size(0) && text[i].item<float>() != 0; ++i) {
    caption += static_cast<char>(text[i].item<float>());
  }
  return caption;
}

}  // namespace vtrain::test
