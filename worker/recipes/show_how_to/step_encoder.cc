#include "worker/recipes/show_how_to/step_encoder.h"

#include "common/cancellation.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/engine/recipe.h"
#include "worker/models/clip/open_clip.h"
#include "worker/recipes/encoders/text_encoder.h"
#include "worker/recipes/show_how_to/checkpoint_file.h"
#include "worker/text/clean_prompt.h"

namespace vtrain::recipes::show_how_to {
namespace {

constexpr const char* kKey = "diffusion.encoders.text";
constexpr const char* kTokenizerKey = "diffusion.encoders.tokenizer";

}  // namespace

StepEncoder::StepEncoder(v1::Encoders spec, at::ScalarType type, const nlohmann::json& config)
    : spec_(std::move(spec)), type_(type), model_(config) {
  model_.SetTraining(false);
}

absl::StatusOr<engine::NamedTensors> StepEncoder::Read(const engine::Cancelled& cancelled) {
  const auto import = [this](engine::NamedTensors tensors) {
    return model_.Import(models::clip::FromOpenClip(std::move(tensors)));
  };
  return ReadChecked(spec_.text(), kKey, ImporterOf(kTextPrefix, import), engine::ShapesOf(model_),
                     cancelled);
}

absl::Status StepEncoder::CheckWeights() {
  VT_RETURN_IF_ERROR(
      CheckLocalWeights(spec_.text().from(), std::bind_front(&StepEncoder::Read, this)));
  return checkpoint::IsHubName(spec_.tokenizer()) ? absl::OkStatus() : ReadTokenizer();
}

absl::StatusOr<std::filesystem::path> StepEncoder::TokenizerFile(
    const engine::Cancelled& cancelled) const {
  return About(kTokenizerKey, FindTokenizer(spec_.tokenizer(), cancelled));
}

absl::Status StepEncoder::ReadTokenizer() {
  if (tokenizer_) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const std::filesystem::path file, TokenizerFile(Never));
  VT_ASSIGN_OR_RETURN(tokenizer_,
                      About(kTokenizerKey, ReadTokenizerFor(file, model_.vocabulary_size())));
  return absl::OkStatus();
}

absl::StatusOr<at::Tensor> StepEncoder::Encode(const engine::EncoderInput& input) {
  VT_RETURN_IF_ERROR(ReadTokenizer());
  const std::string prompt = text::CleanPrompt(input.caption);
  const int64_t room = model_.max_tokens();
  if (std::ssize(tokenizer_->Encode(prompt, room + 1)) > room) {
    input.remark(absl::StrCat("a step is cut to CLIP's ", room,
                              " tokens, as is any other that is too long"));
  }
  std::vector<int64_t> ids = tokenizer_->Encode(prompt, room);
  ids.resize(room, 0);  // OpenCLIP pads with 0, whatever the tokeniser's files say.
  const at::Tensor row = at::tensor(ids, at::device(at::kCPU).dtype(at::kLong)).unsqueeze(0);
  return model_.Encode(row.to(input.device), /*skipped_layers=*/1)[0];
}

engine::Encoder StepEncoder::Encoder(const std::string& field) {
  const auto files = [this](const engine::Cancelled& cancelled)
      -> absl::StatusOr<std::vector<std::filesystem::path>> {
    VT_ASSIGN_OR_RETURN(auto all,
                        About(kKey, checkpoint::WeightFiles(spec_.text().from(), cancelled)));
    VT_ASSIGN_OR_RETURN(all.emplace_back(), TokenizerFile(cancelled));
    return all;
  };
  return {.field = field,
          .reads = engine::Encoder::Reads::kFrameCaptions,
          .model = {&model_, std::bind_front(&StepEncoder::Read, this), type_},
          .files = files,
          .settings = {{"config", model_.Config().dump()},
                       {"entry", spec_.text().entry()},
                       {"precision", c10::toString(type_)}},
          .encode = std::bind_front(&StepEncoder::Encode, this),
          .shape = [this](int64_t /*frames*/, media::FrameSize /*size*/) {
            return std::vector{model_.max_tokens(), model_.width()};
          }};
}

}  // namespace vtrain::recipes::show_how_to
