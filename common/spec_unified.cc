#include "common/spec_unified.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <string>

#include "common/spec_encoders.h"
#include "common/spec_fields.h"
#include "common/spec_flow.h"
#include "common/spec_model.h"
#include "common/status.h"
#include "common/tasks.h"

namespace vtrain::spec {
namespace {

bool Generates(v1::TaskKind kind) { return !IsUnderstanding(kind); }

bool AnyTask(const v1::Unified& options, bool (*is)(v1::TaskKind)) {
  return std::ranges::any_of(options.tasks(), is, &v1::Task::kind);
}

absl::Status CheckUnusedData(const v1::JobSpec& spec) {
  const v1::Data& data = spec.data();
  constexpr std::string_view kWhy = "has no effect on packs, whose clips follow from unified.tasks";
  VT_RETURN_IF_ERROR(Forbid(data.clip(), "data.clip", {"frames", "height", "width"}, kWhy));
  if (!data.bucket_config().fields().empty()) return Invalid("data.bucket_config: ", kWhy);
  VT_RETURN_IF_ERROR(
      Forbid(data, "data",
             {"batch_size", "frame_stride", "max_frame_stride", "max_fps", "min_crop_area",
              "image_ratio", "image_batch_size", "min_frames", "length_step", "length_order"},
             kWhy));
  VT_RETURN_IF_ERROR(Forbid(spec.eval(), "eval", {"frames"}, kWhy));
  return Forbid(spec.eval(), "eval", {"samples"},
                "this recipe's samples are unified.sampling.prompts");
}

absl::Status CheckModels(const v1::Unified& options) {
  VT_RETURN_IF_ERROR(CheckModel("unified.model", options.model()));
  const v1::Encoders& encoders = options.encoders();
  if (options.model().from().empty()) {
    VT_RETURN_IF_ERROR(
        Forbid(options, "unified", {"from_ema"}, "has no effect without unified.model.from"));
    if (encoders.tokenizer().empty()) {
      return Invalid("unified.encoders.tokenizer: is required, or else unified.model.from");
    }
  }
  if (encoders.has_text()) {
    return Invalid("unified.encoders.text: has no effect, since the model reads the text itself");
  }
  VT_RETURN_IF_ERROR(Forbid(encoders, "unified.encoders", {"text_tokens"},
                            "has no effect; the limit is unified.packing.max_sample_tokens"));
  if (AnyTask(options, Generates) && !encoders.has_autoencoder()) {
    return Invalid("unified.encoders.autoencoder: is required by the tasks that generate");
  }
  v1::Encoders networks = encoders;
  networks.clear_tokenizer();
  networks.clear_default_caption();
  return CheckEncoders(networks, "unified.encoders");
}

absl::Status CheckTasks(const v1::Unified& options) {
  for (int i = 0; const v1::Task& task : options.tasks()) {
    const std::string key = IndexKey("unified.tasks", i++);
    const std::string why = "has no effect on " + KindName(task.kind());
    if (IsImage(task.kind())) VT_RETURN_IF_ERROR(Forbid(task, key, {"max_seconds"}, why));
    if (IsUnderstanding(task.kind())) {
      VT_RETURN_IF_ERROR(Forbid(task, key, {"size"}, why + "; set vision_size"));
    } else if (!IsEdit(task.kind())) {
      VT_RETURN_IF_ERROR(Forbid(task, key, {"vision_size"}, why));
    }
  }
  if (!AnyTask(options, IsUnderstanding)) {
    VT_RETURN_IF_ERROR(Forbid(options, "unified", {"text_weight", "reweight_text"},
                              "has no effect without image_to_text or video_to_text"));
  }
  if (!AnyTask(options, Generates)) {
    VT_RETURN_IF_ERROR(Forbid(options, "unified",
                              {"flow_weight", "latent_noise", "caption_dropout"},
                              "has no effect without a task that generates"));
  }
  if (AnyTask(options, IsEdit)) return absl::OkStatus();
  return Forbid(options, "unified", {"source_dropout"},
                "has no effect without image_edit or video_edit");
}

absl::Status CheckPacking(const v1::Unified& options) {
  const v1::Packing& packing = options.packing();
  for (const auto& [name, tokens] : {std::pair("enough_tokens", packing.enough_tokens()),
                                     std::pair("max_sample_tokens", packing.max_sample_tokens())}) {
    if (tokens <= packing.max_tokens()) continue;
    return Invalid("unified.packing.", name, ": is above max_tokens, ", packing.max_tokens());
  }
  for (const std::string& group : packing.mandatory()) {
    const auto meets = [&](const v1::Task& task) { return Meets(task, group); };
    if (std::ranges::any_of(options.tasks(), meets)) continue;
    return Invalid("unified.packing.mandatory: no task belongs to '", group, "'");
  }
  return absl::OkStatus();
}

absl::Status CheckFreezing(const v1::Unified& options) {
  constexpr std::array kNames{"language_model", "embeddings", "understanding"};
  for (const std::string& name : options.freeze()) {
    if (std::ranges::count(kNames, name) > 0) continue;
    return Invalid("unified.freeze: '", name,
                   "' is none of language_model, embeddings and understanding; "
                   "optimizer.freeze takes patterns of names");
  }
  if (options.detach_understanding() && !AnyTask(options, Generates)) {
    return Invalid(
        "unified.detach_understanding: leaves nothing to train, since no task generates");
  }
  return absl::OkStatus();
}

absl::Status CheckPrompt(const v1::Prompt& prompt, const std::string& key) {
  constexpr std::string_view kForeign = "has no effect with unified";
  if (!prompt.steps().empty()) return Invalid(key, ".steps: ", kForeign);
  VT_RETURN_IF_ERROR(Forbid(prompt, key, {"pose", "mask"}, kForeign));
  if (!prompt.last_image().empty() && prompt.image().empty()) {
    return Invalid(key, ".last_image: needs 'image', the first frame");
  }
  if (!prompt.source().empty()) {
    VT_RETURN_IF_ERROR(Forbid(prompt, key, {"image"}, "give this or 'source', not both"));
  }
  if (AsksForText(prompt)) {
    VT_RETURN_IF_ERROR(Forbid(prompt, key, {"seed"}, "has no effect on a caption"));
  }
  if (!prompt.has_task()) return absl::OkStatus();
  const v1::TaskKind kind = prompt.task();
  const bool ends = kind == v1::TASK_KIND_FIRST_AND_LAST_FRAME_TO_VIDEO;
  const auto fits = [&](const char* name, const std::string& path, bool needed) {
    if (path.empty() != needed) return absl::OkStatus();
    return Invalid(key, ".", name, needed ? ": is required by " : ": has no effect on ",
                   KindName(kind));
  };
  VT_RETURN_IF_ERROR(fits("source", prompt.source(), IsEdit(kind) || IsUnderstanding(kind)));
  VT_RETURN_IF_ERROR(
      fits("image", prompt.image(), ends || kind == v1::TASK_KIND_FIRST_FRAME_TO_VIDEO));
  return fits("last_image", prompt.last_image(), ends);
}

absl::Status CheckSampling(const v1::Unified& options) {
  const v1::Sampling& sampling = options.sampling();
  VT_RETURN_IF_ERROR(
      Forbid(sampling, "unified.sampling", {"eta"}, "has no effect on a flow model"));
  if (sampling.guidance() == 1) {
    constexpr std::string_view kWhy = "has no effect with a guidance of 1";
    VT_RETURN_IF_ERROR(Forbid(sampling, "unified.sampling", {"negative_prompt"}, kWhy));
  }
  if (sampling.has_height() != sampling.has_width()) {
    return Invalid("unified.sampling: needs both height and width, or neither");
  }
  for (int i = 0; const v1::Prompt& prompt : sampling.prompts()) {
    VT_RETURN_IF_ERROR(CheckPrompt(prompt, IndexKey("unified.sampling.prompts", i++)));
  }
  return absl::OkStatus();
}

}  // namespace

bool AsksForText(const v1::Prompt& prompt) {
  if (prompt.has_task()) return IsUnderstanding(prompt.task());
  return !prompt.source().empty() && prompt.text().empty();
}

void SetUnifiedDefaults(v1::JobSpec& spec) {
  v1::Unified& options = *spec.mutable_unified();
  v1::Flow& flow = *options.mutable_flow();
  if (!flow.has_shift()) flow.set_shift(1);
  if (!flow.has_min_time()) flow.set_min_time(0);
  if (!flow.has_max_time()) flow.set_max_time(1);
  v1::Sampling& sampling = *options.mutable_sampling();
  if (!sampling.has_shift()) sampling.set_shift(3.5);
  if (!sampling.has_guidance()) sampling.set_guidance(4);
}

absl::Status CheckUnified(const v1::JobSpec& spec) {
  const v1::Unified& options = spec.unified();
  VT_RETURN_IF_ERROR(CheckUnusedData(spec));
  VT_RETURN_IF_ERROR(CheckModels(options));
  VT_RETURN_IF_ERROR(CheckTasks(options));
  VT_RETURN_IF_ERROR(CheckPacking(options));
  VT_RETURN_IF_ERROR(CheckFreezing(options));
  VT_RETURN_IF_ERROR(CheckFlow(options.flow(), "unified.flow"));
  return CheckSampling(options);
}

}  // namespace vtrain::spec
