#include "worker/recipes/unified/model_source.h"

#include <algorithm>
#include <functional>
#include <map>

#include <absl/strings/strip.h>

#include "common/cancellation.h"
#include "common/file_descriptor.h"
#include "common/tasks.h"
#include "worker/checkpoint/pretrained.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/engine/recipe.h"
#include "worker/models/lance/names.h"
#include "worker/recipes/unified/model_files.h"
#include "worker/recipes/unified/own_config.h"
#include "worker/recipes/unified/positions.h"

namespace vtrain::recipes::unified {
namespace {

namespace fs = std::filesystem;
namespace lance = models::lance;
using nlohmann::json;

constexpr const char* kKey = "unified.model";
constexpr const char* kFromKey = "unified.model.from";
constexpr const char* kConfig = "llm_config.json";

std::string FolderOf(const v1::Model& model) {
  return std::string(absl::StripSuffix(checkpoint::SourceName::Parse(model.from()).folder, "/"));
}

absl::StatusOr<json> ReadConfig(const v1::Model& model) {
  const absl::StatusOr<fs::path> file = checkpoint::Locate(FolderOf(model), kConfig, Never);
  if (absl::IsNotFound(file.status())) return checkpoint::ReadPretrainedConfig(model.from());
  VT_RETURN_IF_ERROR(file.status());
  return checkpoint::ReadJsonObject(*file);
}

// Where an export has it, where Lance's release has it, or in a Qwen2.5-VL itself.
absl::StatusOr<std::string> FindTower(const v1::Model& model) {
  const std::string folder = FolderOf(model);
  for (const std::string& place :
       {folder + "/vit", folder.substr(0, folder.rfind('/')) + "/Qwen2.5-VL-ViT", folder}) {
    if (model.from().empty()) break;
    const absl::StatusOr<json> config = checkpoint::ReadPretrainedConfig(place);
    if (config.ok() && (config->contains("depth") || config->contains("vision_config")))
      return place;
  }
  return Invalid(
      "unified.encoders.image: is required by the tasks that describe or edit, since "
      "unified.model.from has no vision tower");
}

absl::StatusOr<std::unique_ptr<VisionEncoder>> TowerOf(v1::Unified& spec,
                                                       const v1::Unified* resumed,
                                                       at::ScalarType type) {
  v1::Model& image = *spec.mutable_encoders()->mutable_image();
  const v1::Model* before = resumed == nullptr ? nullptr : &resumed->encoders().image();
  if (image.from().empty() && before != nullptr) image.set_from(before->from());
  if (image.from().empty()) {
    VT_ASSIGN_OR_RETURN(*image.mutable_from(), FindTower(spec.model()));
  }
  return VisionEncoder::Create(image, before, "unified.encoders.image", type);
}

// An encoder decides this key, and the config may only confirm it.
absl::Status Confirm(json& config, const char* key, int64_t value, const char* encoder) {
  if (config.contains(key) && config[key] != value) {
    return Invalid(kKey, ".config.", key, ": is ", config[key].dump(), ", but unified.encoders.",
                   encoder, " gives ", value);
  }
  config[key] = value;
  return absl::OkStatus();
}

absl::Status Freeze(const v1::Unified& spec, lance::Model& model) {
  const auto listed = [&](const char* name) { return std::ranges::count(spec.freeze(), name) > 0; };
  for (const auto& [name, parameter, block] : model.Parameters()) {
    parameter->frozen = (listed("language_model") && lance::IsOfLanguageModel(name)) ||
                        (listed("embeddings") && lance::IsOfEmbeddings(name)) ||
                        (listed("understanding") && lance::IsOfUnderstanding(name)) ||
                        // They get no gradient, and weight decay alone would wear them down.
                        (spec.detach_understanding() &&
                         (lance::IsOfUnderstanding(name) || name.starts_with("connector.")));
  }
  const bool only_reads = std::ranges::all_of(spec.tasks(), spec::IsUnderstanding, &v1::Task::kind);
  if (only_reads && !model.config().connector &&
      (listed("language_model") || listed("understanding"))) {
    return Invalid("unified.freeze: leaves nothing to train, since no task generates");
  }
  return absl::OkStatus();
}

absl::Status CopyTokenizer(FileSystem& files, const std::string& from, const fs::path& folder) {
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "vocab.json", "merges.txt",
                           "added_tokens.json", "special_tokens_map.json"}) {
    const absl::StatusOr<fs::path> file = checkpoint::Locate(from, name, Never);
    if (absl::IsNotFound(file.status())) continue;
    VT_RETURN_IF_ERROR(About("unified.encoders.tokenizer", file.status()));
    VT_ASSIGN_OR_RETURN(const std::string contents, ReadFile(*file));
    VT_RETURN_IF_ERROR(files.WriteFile(folder / name, contents));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ModelSource> ModelSource::Create(v1::Unified& spec, const v1::Unified* resumed,
                                                const Needs& needs) {
  v1::Model& model = *spec.mutable_model();
  if (spec.from_ema() && !checkpoint::SourceName::Parse(model.from()).file.empty()) {
    return Invalid("unified.from_ema: has no effect, since unified.model.from names a file");
  }
  VT_ASSIGN_OR_RETURN(json keys, ResolveOwnKeys(
                                     model, resumed == nullptr ? nullptr : &resumed->model(), kKey,
                                     "lance", [&] { return ReadConfig(model); }, lance::OwnKeys));
  if (spec.encoders().tokenizer().empty()) spec.mutable_encoders()->set_tokenizer(FolderOf(model));
  if (needs.latent_channels > 0)
    VT_RETURN_IF_ERROR(Confirm(keys, "latent_channels", needs.latent_channels, "autoencoder"));
  ModelSource source;
  if (needs.vision || spec.encoders().has_image()) {
    VT_ASSIGN_OR_RETURN(source.vision_, TowerOf(spec, resumed, needs.vision_type));
    VT_RETURN_IF_ERROR(Confirm(keys, "vision_width", source.vision_->width(), "image"));
  }
  VT_ASSIGN_OR_RETURN(const auto config, Catching("unified.model.config.",
                                                  [&] { return lance::Config::FromJson(keys); }));
  VT_RETURN_IF_ERROR(KeepConfig(model, config.ToJson()));
  source.model_ = std::make_unique<lance::Model>(config, spec.detach_understanding());
  VT_RETURN_IF_ERROR(Freeze(spec, *source.model_));
  source.spec_ = spec;
  return source;
}

// A folder of Lance's has the weights, their average, or both.
absl::StatusOr<std::string> ModelSource::WeightsSource(const engine::Cancelled& cancelled) const {
  const std::string& from = spec_.model().from();
  if (!checkpoint::SourceName::Parse(from).file.empty()) return from;
  for (const std::string name : {"model.safetensors", "ema.safetensors"}) {
    if (spec_.from_ema() && name.starts_with("model")) continue;
    const absl::StatusOr<fs::path> file = checkpoint::Locate(from, name, cancelled);
    if (file.ok()) return file->string();
    if (spec_.from_ema()) return About("unified.from_ema", file.status());
    if (!absl::IsNotFound(file.status())) return About(kFromKey, file.status());
  }
  return from;
}

absl::StatusOr<engine::NamedTensors> ModelSource::Read(const engine::Cancelled& cancelled) const {
  const v1::Model& model = spec_.model();
  if (model.from().empty()) return engine::NamedTensors();
  VT_ASSIGN_OR_RETURN(const std::string source, WeightsSource(cancelled));
  VT_ASSIGN_OR_RETURN(const auto all, About(kFromKey, checkpoint::ReadWeights(source, cancelled)));
  VT_ASSIGN_OR_RETURN(const auto entry,
                      About("unified.model.entry", checkpoint::SelectEntry(all, model.entry())));
  auto [tensors, may_lack] = lance::Import(model_->config(), entry);
  may_lack.insert(may_lack.end(), model.allow_missing().begin(), model.allow_missing().end());
  VT_RETURN_IF_ERROR(
      About(kFromKey, checkpoint::CheckMatch(tensors, engine::ShapesOf(*model_), may_lack)));
  return tensors;
}

absl::Status ModelSource::CheckWeights() const {
  if (vision_) VT_RETURN_IF_ERROR(vision_->CheckWeights());
  return CheckLocalWeights(spec_.model().from(), std::bind_front(&ModelSource::Read, this));
}

absl::Status ModelSource::Write(FileSystem& files, const fs::path& folder,
                                const engine::NamedTensors& weights,
                                const text::Tokenizer& tokenizer) const {
  json config = model_->config().ToPublished();
  for (const auto& [key, token] :
       std::map<std::string, std::string>{{"bos_token_id", "<|endoftext|>"},
                                          {"eos_token_id", "<|im_end|>"},
                                          {"image_token_id", "<|image_pad|>"},
                                          {"video_token_id", "<|video_pad|>"},
                                          {"vision_start_token_id", "<|vision_start|>"},
                                          {"vision_end_token_id", "<|vision_end|>"}}) {
    if (const std::optional<int64_t> id = tokenizer.Find(token)) config[key] = *id;
  }
  // Lance takes these for the positions of all pictures, also those that the tower does not see.
  config["vision_config"] = {{"spatial_merge_size", 2}, {"tokens_per_second", kTimeOfAFrame}};
  VT_RETURN_IF_ERROR(CopyTokenizer(files, spec_.encoders().tokenizer(), folder));
  if (vision_) VT_RETURN_IF_ERROR(vision_->Write(files, folder / "vit"));
  return WriteModel(files, folder / kConfig, config, folder / "model.safetensors", weights);
}

}  // namespace vtrain::recipes::unified
