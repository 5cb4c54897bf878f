#include "worker/recipes/unified/networks.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/status.h"
#include "common/tasks.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/encoders/encoder_type.h"
#include "worker/recipes/encoders/text_encoder.h"

namespace vtrain::recipes::unified {
namespace {

// The shortest video of a task. Its second latent frame is like any later one.
constexpr int64_t kShortestVideo = 5;

absl::Status CheckGrid(const v1::Data& data, const SizeRule& rule) {
  if (rule.shortest != 1 || (kShortestVideo - 1) % rule.time != 0) {
    return Invalid(
        "unified.encoders.autoencoder: cannot take clips of 4k + 1 frames, as Wan's can");
  }
  const int64_t grid = std::lcm(rule.height, rule.width);
  if (data.bucket_grid() % grid == 0) return absl::OkStatus();
  return Invalid("data.bucket_grid: must be a multiple of ", grid,
                 ", the pixels on a side of a latent token");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Networks>> Networks::Create(v1::JobSpec& spec,
                                                           const v1::JobSpec* resumed) {
  v1::Unified& options = *spec.mutable_unified();
  const v1::Unified* before = resumed == nullptr ? nullptr : &resumed->unified();
  std::unique_ptr<Latents> latents;
  if (options.encoders().has_autoencoder()) {
    VT_ASSIGN_OR_RETURN(latents, Latents::Create(*options.mutable_encoders(),
                                                 before == nullptr ? nullptr : &before->encoders(),
                                                 "unified.encoders"));
  }
  const auto looks = [](const v1::Task& task) {
    return spec::IsUnderstanding(task.kind()) || spec::IsEdit(task.kind());
  };
  const ModelSource::Needs needs{.latent_channels = latents ? latents->channels() : 0,
                                 .vision = std::ranges::any_of(options.tasks(), looks),
                                 .vision_type = EncoderType(spec.train().precision())};
  VT_ASSIGN_OR_RETURN(ModelSource source, ModelSource::Create(options, before, needs));
  auto networks = std::make_unique<Networks>(options.encoders().tokenizer(), std::move(latents),
                                             std::move(source));
  if (networks->latents_) VT_RETURN_IF_ERROR(CheckGrid(spec.data(), networks->LatentRule()));
  return networks;
}

Networks::Networks(std::string tokenizer, std::unique_ptr<Latents> latents, ModelSource source)
    : tokenizer_(std::move(tokenizer)), latents_(std::move(latents)), source_(std::move(source)) {}

std::vector<engine::Encoder> Networks::Encoders() const {
  std::vector<engine::Encoder> encoders;
  if (latents_) {
    encoders = {latents_->ViewEncoder(kTarget), latents_->ViewEncoder(kSource),
                latents_->ViewEncoder(kFirstFrame),
                latents_->ViewEncoder(kLastFrame, kShortestVideo)};
  }
  if (vision() != nullptr) encoders.push_back(vision()->Encoder());
  return encoders;
}

absl::Status Networks::ReadTokenizer(const engine::Cancelled& cancelled) {
  if (chat_) return absl::OkStatus();
  constexpr const char* kKey = "unified.encoders.tokenizer";
  VT_ASSIGN_OR_RETURN(const auto file, About(kKey, FindTokenizer(tokenizer_, cancelled)));
  VT_ASSIGN_OR_RETURN(ChatTemplate chat, About(kKey, ChatTemplate::Read(file)));
  if (const int64_t tokens = chat.tokenizer().vocabulary_size();
      tokens > model().config().vocab_size) {
    return Invalid("unified.model.config.vocab_size: must be at least ", tokens,
                   ", the tokeniser's tokens with the chat's markers");
  }
  chat_ = std::make_unique<ChatTemplate>(std::move(chat));
  return absl::OkStatus();
}

SizeRule Networks::LatentRule() const {
  const auto [time, space, shortest] = latents_->compression();
  return {shortest, time, space * patch(1), space * patch(2)};
}

Grid Networks::LatentGrid(const media::Window& window) const {
  const std::vector<int64_t> shape = latents_->Shape(window.frames, window.size);
  return {shape[0], shape[1] / patch(1), shape[2] / patch(2)};
}

media::Window Networks::VisionWindow(media::Window window) const {
  const auto grid = static_cast<int>(vision()->grid());
  const media::FrameSize whole = window.size;
  window.size = {std::max(whole.height / grid, 1) * grid, std::max(whole.width / grid, 1) * grid};
  const double share =
      std::max(1.0 * window.size.height / whole.height, 1.0 * window.size.width / whole.width);
  window.zoom *= static_cast<float>(std::min(share, 1.0));
  return window;
}

Grid Networks::VisionGrid(const media::Window& vision_window) const {
  const std::vector<int64_t> shape = vision()->Shape(vision_window.frames, vision_window.size);
  return {shape[0], shape[1], shape[2]};
}

at::Tensor Networks::Patches(const at::Tensor& latent) const {
  return latent.unflatten(2, {-1, patch(2)})
      .unflatten(1, {-1, patch(1)})
      .transpose(2, 3)
      .reshape({-1, patch(1) * patch(2), latent.size(3)});
}

at::Tensor Networks::FromPatches(const at::Tensor& patches, const Grid& grid) const {
  return patches.view({grid.frames, grid.rows, grid.columns, patch(1), patch(2), -1})
      .transpose(2, 3)
      .reshape({grid.frames, grid.rows * patch(1), grid.columns * patch(2), -1});
}

}  // namespace vtrain::recipes::unified
