#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "common/file_descriptor.h"
#include "common/status.h"
#include "worker/engine/recipe.h"
#include "worker/nn/block.h"

namespace vtrain::test {

// What a test asks of the EncodedRecipe of every rank.
struct RecipeScript {
  // Without encoders, which the recipe adds.
  engine::Inputs inputs{.video = false, .key = "encoders"};
  struct Wanted {
    std::string field;
    engine::Encoder::Reads reads;
    std::vector<std::string> views;
  };
  std::vector<Wanted> encoders{{"latents", engine::Encoder::Reads::kClip},
                               {"first", engine::Encoder::Reads::kFirstFrame},
                               {"text", engine::Encoder::Reads::kCaption}};
  std::filesystem::path weights;  // A file with the one number that the encoders multiply by.
  std::string tokens = "512";     // A setting of the text encoder.
  int64_t longest_text = 3;       // What it says of its results.
  absl::Status files;             // Whether the encoders' files can be listed.
  // Called once the data is indexed, before each encoding, and in the midst of each video.
  std::function<void()> on_needs;
  std::function<absl::Status(const engine::EncoderInput&)> on_encode;
  std::function<absl::Status(int64_t video)> on_generate;
};

// What they did.
struct RecipeLog {
  std::atomic<int> loads = 0;
  std::atomic<int> clips = 0;
  std::atomic<int> captions = 0;
  std::atomic<int> views = 0;
  std::atomic<int> frame_captions = 0;
  std::atomic<bool> encoders_met = false;  // Both were loaded while one ran.
  std::atomic<bool> loaded_in_a_step = false;
  std::mutex mutex;
  std::map<uint64_t, data::Batch> batches;  // By the micro-batch's key.
  std::vector<data::Batch> held_out;
  std::vector<absl::StatusOr<data::Batch>> prompts;
};

// Fits two blocks to `latents` (each frame's mean colour), `first` (the first frame's, plus the
// clip's length) and `text` (the caption's bytes after a 1). A video is of one prompt.
// Views are encoded as the sum of their frames' mean colours, and a frame's caption as 8 bytes.
class EncodedRecipe final : public engine::Recipe {
 public:
  EncodedRecipe(v1::Optimizer optimizer, const RecipeScript& script, RecipeLog& log)
      : optimizer_(std::move(optimizer)), script_(script), log_(log) {}

  std::vector<engine::Part> Parts() override { return {{"model", &model_, optimizer_}}; }

  engine::Inputs Needs() override {
    using Reads = engine::Encoder::Reads;
    if (script_.on_needs) script_.on_needs();
    engine::Inputs inputs = script_.inputs;
    for (const auto& [field, reads, views] : script_.encoders) {
      const bool of_text = reads == Reads::kCaption || reads == Reads::kFrameCaptions;
      engine::Encoder& encoder = inputs.encoders.emplace_back(
          EncoderOf(field, reads, of_text ? text_factor_ : pixel_factor_));
      encoder.views = views;
      if (of_text)
        encoder.settings["config"] = R"({"layers": 1, "tokens": )" + script_.tokens + "}";
    }
    return inputs;
  }
  void TakePrompts(const std::vector<absl::StatusOr<data::Batch>>& prompts) override {
    prompts_ = prompts;
    const std::scoped_lock lock(log_.mutex);
    log_.prompts = prompts;
  }

  std::vector<engine::Phase> Phases(int64_t /*step*/) const override {
    return {{"fit", "model", {"loss"}}};
  }
  std::map<std::string, int64_t> Counts(const data::Batch& batch) const override {
    return {{"clips", batch.at("latents").size(0)}};
  }
  engine::Loss ComputeLoss(const engine::LossInputs& inputs) override {
    if (AnyLoaded()) log_.loaded_in_a_step = true;
    const at::Tensor loss = Error(inputs.batch) / inputs.totals.at("clips");
    const std::scoped_lock lock(log_.mutex);
    log_.batches[inputs.key.value()] = inputs.batch;
    return {loss, {{"loss", loss}}};
  }

  std::vector<engine::Score> Scores() const override { return {{"error", true}}; }
  engine::Evaluation Evaluate(const data::Batch& batch, RandomKey /*key*/) override {
    const at::Tensor error = Error(batch);
    const std::scoped_lock lock(log_.mutex);
    log_.held_out.push_back(batch);
    return {{{"error", error}}};
  }

  engine::Generation Generates() const override {
    return {std::ssize(script_.inputs.prompts), 2, 8};
  }
  absl::StatusOr<at::Tensor> Generate(int64_t video, at::Device device,
                                      const Cancelled& /*cancelled*/) override {
    VT_ASSIGN_OR_RETURN(const data::Batch prompt, prompts_.at(video));
    at::Tensor x = model_.a(at::ones({3}, at::device(device)));
    if (script_.on_generate) VT_RETURN_IF_ERROR(script_.on_generate(video));
    x = model_.b(model_.a(model_.b(x)));
    const engine::Prompt& asked = script_.inputs.prompts[video];
    const at::Tensor fade = at::arange(asked.frames, x.options()).view({-1, 1, 1, 1}) * 20;
    return (x * 50 + fade + prompt.at("text").size(1))
        .expand({-1, asked.size.height, asked.size.width, 3})
        .to(at::kByte);
  }

  absl::Status CheckWeights() override { return absl::OkStatus(); }
  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& /*cancelled*/) override {
    return engine::PartWeights();
  }
  absl::Status Export(FileSystem& /*files*/, const std::filesystem::path& /*folder*/,
                      const engine::ExportInputs& /*inputs*/) override {
    return absl::OkStatus();
  }

  bool AnyLoaded() const {
    return pixel_factor_.x.value.defined() || text_factor_.x.value.defined();
  }

 private:
  static constexpr int64_t kFrameCaptionBytes = 8;

  struct Scale final : nn::Block {
    nn::Tensors Forward(const nn::Tensors& inputs) const override { return {inputs[0] * x.value}; }
    nn::Parameter& x = AddParameter("x", {.shape = {3}, .mean = 1});
  };
  struct Model final : nn::Module {
    Scale& a = Add<Scale>("a");
    Scale& b = Add<Scale>("b");
  };
  struct Factor final : nn::Module {
    nn::Parameter& x = AddParameter("x", {.shape = {1}});
  };

  at::Tensor Error(const data::Batch& batch) const {
    const at::Tensor x = (batch.at("latents").mean(1) + batch.at("first")) / 256;
    return (model_.b(model_.a(x)) - batch.at("text").sum(1, /*keepdim=*/true) / 512).square().sum();
  }

  absl::StatusOr<at::Tensor> Encode(engine::Encoder::Reads reads,
                                    const engine::EncoderInput& input) {
    TORCH_CHECK(std::this_thread::get_id() == thread_ && !at::GradMode::is_enabled());
    if (pixel_factor_.x.value.defined() && text_factor_.x.value.defined()) log_.encoders_met = true;
    if (script_.on_encode) VT_RETURN_IF_ERROR(script_.on_encode(input));
    const bool of_frame = reads == engine::Encoder::Reads::kFrameCaptions;
    if (of_frame || reads == engine::Encoder::Reads::kCaption) {
      ++(of_frame ? log_.frame_captions : log_.captions);
      std::vector<float> bytes{1};
      bytes.insert(bytes.end(), input.caption.begin(), input.caption.end());
      if (of_frame) bytes.resize(kFrameCaptionBytes);
      return at::tensor(bytes).to(input.device) * text_factor_.x.value;
    }
    if (reads == engine::Encoder::Reads::kViews) {
      ++log_.views;
      at::Tensor sum = at::zeros({input.frames, 3}, at::device(input.device));
      for (const at::Tensor& view : input.views) {
        if (view.defined()) sum = sum + view.to(at::kFloat).mean({1, 2});
      }
      return sum * pixel_factor_.x.value;
    }
    const at::Tensor colours = input.pixels.to(at::kFloat).mean({1, 2}) * pixel_factor_.x.value;
    if (reads == engine::Encoder::Reads::kFirstFrame) return colours.view({3}) + input.frames;
    ++log_.clips;
    return colours;
  }

  engine::Encoder EncoderOf(const std::string& field, engine::Encoder::Reads reads,
                            Factor& factor) {
    const auto read = [this](const Cancelled&) -> absl::StatusOr<engine::NamedTensors> {
      ++log_.loads;
      VT_ASSIGN_OR_RETURN(const std::string number, ReadFile(script_.weights));
      return engine::NamedTensors{{"x", at::full({1}, std::stod(number))}};
    };
    return {
        .field = field,
        .reads = reads,
        .model = {&factor, read},
        .files = [this](const Cancelled&) -> absl::StatusOr<std::vector<std::filesystem::path>> {
          VT_RETURN_IF_ERROR(script_.files);
          return std::vector{script_.weights};
        },
        .encode = [this, reads](const auto& input) { return Encode(reads, input); },
        .shape =
            [this, reads](int64_t frames, media::FrameSize) {
              if (reads == engine::Encoder::Reads::kCaption)
                return std::vector{script_.longest_text};
              if (reads == engine::Encoder::Reads::kFrameCaptions)
                return std::vector{kFrameCaptionBytes};
              return reads == engine::Encoder::Reads::kFirstFrame ? std::vector<int64_t>{3}
                                                                  : std::vector<int64_t>{frames, 3};
            }};
  }

  v1::Optimizer optimizer_;
  const RecipeScript& script_;
  RecipeLog& log_;
  std::thread::id thread_ = std::this_thread::get_id();
  Model model_;
  Factor pixel_factor_, text_factor_;
  std::vector<absl::StatusOr<data::Batch>> prompts_;
};

}  // namespace vtrain::test
