#include "worker/recipes/unified/vision_encoder.h"

#include <functional>
#include <utility>
#include <vector>

#include "common/cancellation.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/unified/model_files.h"
#include "worker/recipes/unified/own_config.h"

namespace vtrain::recipes::unified {

namespace qwen_vision = models::qwen_vision;

absl::StatusOr<std::unique_ptr<VisionEncoder>> VisionEncoder::Create(v1::Model& spec,
                                                                     const v1::Model* resumed,
                                                                     const std::string& key,
                                                                     at::ScalarType type) {
  VT_ASSIGN_OR_RETURN(
      const nlohmann::json keys,
      ResolveOwnKeys(
          spec, resumed, key, qwen_vision::kModelType,
          [&] { return checkpoint::ReadPretrainedConfig(spec.from()); }, qwen_vision::OwnKeys));
  VT_ASSIGN_OR_RETURN(const auto config, Catching(key + ".config.", [&] {
                        return qwen_vision::Config::FromJson(keys);
                      }));
  VT_RETURN_IF_ERROR(KeepConfig(spec, config.ToJson()));
  return std::make_unique<VisionEncoder>(spec, key, type, config);
}

VisionEncoder::VisionEncoder(v1::Model spec, std::string key, at::ScalarType type,
                             qwen_vision::Config config)
    : spec_(std::move(spec)), key_(std::move(key)), type_(type), tower_(std::move(config)) {}

absl::StatusOr<engine::NamedTensors> VisionEncoder::Read(const engine::Cancelled& cancelled) {
  return ReadChecked(spec_, key_, qwen_vision::Import, engine::ShapesOf(tower_), cancelled);
}

std::vector<int64_t> VisionEncoder::Shape(int64_t frames, media::FrameSize size) const {
  const int64_t patch = config().temporal_patch_size;
  return {(frames + patch - 1) / patch, size.height / grid(), size.width / grid(), width()};
}

engine::Encoder VisionEncoder::Encoder() {
  return {
      .field = kName,
      .reads = engine::Encoder::Reads::kViews,
      .model = {&tower_, std::bind_front(&VisionEncoder::Read, this), type_},
      .files =
          [this](const engine::Cancelled& cancelled) {
            return About(key_ + ".from", checkpoint::WeightFiles(spec_.from(), cancelled));
          },
      .settings = {{"config", config().ToJson().dump()},
                   {"entry", spec_.entry()},
                   {"precision", c10::toString(type_)}},
      .encode = [this](const engine::EncoderInput& input) { return tower_(input.views.front()); },
      .shape = std::bind_front(&VisionEncoder::Shape, this),
      .views = {kName}};
}

absl::Status VisionEncoder::CheckWeights() {
  return CheckLocalWeights(spec_.from(), std::bind_front(&VisionEncoder::Read, this));
}

absl::Status VisionEncoder::Write(FileSystem& files, const std::filesystem::path& folder) {
  VT_ASSIGN_OR_RETURN(const engine::NamedTensors weights, Read(Never));
  return WriteModel(files, folder / "config.json", config().ToPublished(),
                    folder / "vit.safetensors", weights);
}

}  // namespace vtrain::recipes::unified
