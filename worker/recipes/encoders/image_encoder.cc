#include "worker/recipes/encoders/image_encoder.h"

#include <utility>

#include "common/cancellation.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes {
namespace {

namespace fs = std::filesystem;

constexpr const char* kArchitecture = "clip_vision";

std::string Recognise(const nlohmann::json& config) {
  const std::string type = TextOf(config, "model_type");
  if (type.empty()) return "";
  if (type == "clip_vision_model") return kArchitecture;
  throw std::invalid_argument("holds a '" + type + "' model, not CLIP's vision encoder");
}

}  // namespace

absl::StatusOr<nlohmann::json> ResolveVisionConfig(v1::Model& spec, const v1::Model* resumed,
                                                   const std::string& key,
                                                   const std::string& stand_in) {
  VT_ASSIGN_OR_RETURN(nlohmann::json config,
                      ResolveConfig(spec, resumed, key, Recognise, stand_in));
  if (spec.architecture() == kArchitecture) return config;
  return Invalid(key, ".architecture: must be ", kArchitecture);
}

absl::StatusOr<std::unique_ptr<ImageEncoder>> ImageEncoder::Create(v1::Model& spec,
                                                                   const v1::Model* resumed,
                                                                   const std::string& key,
                                                                   at::ScalarType type) {
  VT_ASSIGN_OR_RETURN(const nlohmann::json config, ResolveVisionConfig(spec, resumed, key));
  VT_ASSIGN_OR_RETURN(auto encoder, Catching(key + ".config.", [&] {
                        return std::make_unique<ImageEncoder>(spec, key, type, config);
                      }));
  VT_RETURN_IF_ERROR(KeepConfig(spec, encoder->model_.Config()));
  return encoder;
}

ImageEncoder::ImageEncoder(v1::Model spec, std::string key, at::ScalarType type,
                           const nlohmann::json& config)
    : spec_(std::move(spec)), key_(std::move(key)), type_(type), model_(config) {
  model_.SetTraining(false);
}

// It lies beside the weights or, in a pipeline, in a folder of its own.
absl::StatusOr<fs::path> ImageEncoder::PreprocessorFile(const engine::Cancelled& cancelled) const {
  std::string folder = checkpoint::SourceName::Parse(spec_.from()).folder;
  while (folder.ends_with('/')) folder.pop_back();
  absl::StatusOr<fs::path> file = checkpoint::Locate(folder, "preprocessor_config.json", cancelled);
  if (absl::IsNotFound(file.status()) && folder.ends_with("/image_encoder")) {
    file = checkpoint::Locate(folder.substr(0, folder.rfind('/')),
                              "image_processor/preprocessor_config.json", cancelled);
  }
  return About(key_ + ".from", file);
}

absl::Status ImageEncoder::ReadPreprocessor() {
  if (preprocessor_) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const fs::path file, PreprocessorFile(Never));
  VT_ASSIGN_OR_RETURN(const nlohmann::json config,
                      About(key_ + ".from", checkpoint::ReadJsonObject(file)));
  const std::string subject = absl::StrCat(key_, ".from: ", file.string(), ": ");
  VT_ASSIGN_OR_RETURN(auto preprocessor,
                      Catching(subject, [&] { return models::clip::Preprocessor(config); }));
  if (const int64_t size = model_.image_size(); size != preprocessor.size()) {
    return Invalid(subject, "gives images of ", preprocessor.size(),
                   " pixels a side, but the model takes ", size);
  }
  preprocessor_ = std::move(preprocessor);
  return absl::OkStatus();
}

absl::Status ImageEncoder::CheckPreprocessor() {
  return checkpoint::IsHubName(spec_.from()) ? absl::OkStatus() : ReadPreprocessor();
}

engine::Encoder ImageEncoder::Encoder(const std::string& field) {
  const auto read = [this](const engine::Cancelled& cancelled) {
    return ReadChecked(spec_, key_, std::bind_front(&models::clip::Vision::Import, &model_),
                       engine::ShapesOf(model_), cancelled);
  };
  const auto files =
      [this](const engine::Cancelled& cancelled) -> absl::StatusOr<std::vector<fs::path>> {
    VT_ASSIGN_OR_RETURN(const fs::path preprocessor, PreprocessorFile(cancelled));
    VT_ASSIGN_OR_RETURN(auto all,
                        About(key_ + ".from", checkpoint::WeightFiles(spec_.from(), cancelled)));
    all.push_back(preprocessor);
    return all;
  };
  const auto encode = [this](const engine::EncoderInput& input) -> absl::StatusOr<at::Tensor> {
    VT_RETURN_IF_ERROR(ReadPreprocessor());
    const at::Tensor pixels = (*preprocessor_)(input.pixels[0].cpu());
    return model_.HiddenStates(pixels.to(input.device), /*skipped_layers=*/1)[0];
  };
  const nlohmann::json config = model_.Config();
  return {.field = field,
          .reads = engine::Encoder::Reads::kFirstFrame,
          .model = {&model_, read, type_},
          .files = files,
          .settings = {{"config", config.dump()},
                       {"entry", spec_.entry()},
                       {"precision", c10::toString(type_)}},
          .encode = encode,
          .shape = [this](int64_t /*frames*/, media::FrameSize /*size*/) {
            return std::vector<int64_t>{model_.tokens(), width()};
          }};
}

}  // namespace vtrain::recipes
