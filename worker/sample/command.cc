#include "worker/sample/command.h"

#include <algorithm>
#include <iostream>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <google/protobuf/util/delimited_message_util.h>

#include "common/cancellation.h"
#include "common/spec_fields.h"
#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/spec_unified.h"
#include "common/status.h"
#include "common/subprocess.h"
#include "common/text.h"
#include "vtrain/v1/sampling.pb.h"
#include "worker/checkpoint/checkpoint.h"
#include "worker/engine/export.h"
#include "worker/engine/prompts.h"
#include "worker/engine/tf32.h"
#include "worker/eval/samples.h"
#include "worker/recipes/registry.h"
#include "worker/reconstruct/output_file.h"

namespace vtrain::sample {
namespace {

namespace fs = std::filesystem;

// A spec's keys are flags here.
absl::Status InFlagTerms(const absl::Status& status) {
  std::string message(status.message());
  if (!message.starts_with("diffusion.sampling.") && !message.starts_with("unified.sampling."))
    return status;
  const size_t end = std::min(message.find(':'), message.size());
  const size_t start = message.rfind('.', end) + 1;
  std::string flag = absl::StrReplaceAll(message.substr(start, end - start), {{"_", "-"}});
  if (flag == "text") flag = "prompt";
  if (flag == "steps" && message[start - 2] == ']') flag = "step";
  return Invalid("--", flag, message.substr(end));
}

v1::Sampling& SamplingOf(v1::JobSpec& spec) {
  return spec.has_unified() ? *spec.mutable_unified()->mutable_sampling()
                            : *spec.mutable_diffusion()->mutable_sampling();
}

// The flag that alone makes a prompt for this model.
const char* PromptFlag(const v1::JobSpec& spec) {
  if (spec.diffusion().has_disco()) return "--image";
  return spec.diffusion().has_show_how_to() ? "--step" : "--prompt";
}

absl::StatusOr<v1::JobSpec> SpecOf(const v1::SamplingRequest& request, const fs::path& folder) {
  VT_ASSIGN_OR_RETURN(spec::LoadedSpec saved, spec::Load(folder / "spec.yaml"));
  v1::JobSpec& spec = saved.spec;
  if (!spec.has_diffusion() && !spec.has_unified()) {
    return Invalid(request.source(), " trained no diffusion model, nor a unified one");
  }
  if (request.weights() == "ema" && spec.ema().decay() == 0) {
    return Invalid("--weights: the run has no average, since its ema.decay is 0");
  }
  v1::Sampling& sampling = SamplingOf(spec);
  if (!request.sampling().prompts().empty()) sampling.clear_prompts();
  sampling.MergeFrom(request.sampling());
  if (sampling.guidance() == 1) sampling.clear_negative_prompt();
  if (request.has_negative_prompt()) sampling.set_negative_prompt(request.negative_prompt());
  if (sampling.prompts().empty())
    return Invalid(PromptFlag(spec), ": is required, since the run has no prompts of its own");
  if (!request.precision().empty()) {
    VT_RETURN_IF_ERROR(spec::SetFromText(*spec.mutable_train(),
                                         *v1::Train::descriptor()->FindFieldByName("precision"),
                                         request.precision()));
  }
  return spec::Resolve(spec);
}

absl::Status LoadWeights(const engine::Part& part, const checkpoint::Snapshot& snapshot,
                         const std::string& kind, const at::TensorOptions& options) {
  if (!snapshot.parts.contains(part.name)) return Damaged("the checkpoint lacks a part");
  const auto read =
      [&](const engine::Cancelled& /*cancelled*/) -> absl::StatusOr<engine::NamedTensors> {
    VT_ASSIGN_OR_RETURN(engine::NamedTensors weights, snapshot.parts.at(part.name).Assemble(kind));
    VT_ASSIGN_OR_RETURN(engine::NamedTensors fixed, engine::ReadFixedOf(snapshot, part));
    weights.merge(fixed);
    VT_RETURN_IF_ERROR(checkpoint::CheckMatch(weights, engine::ShapesOf(*part.module)));
    return weights;
  };
  part.module->SetTraining(false);
  return engine::FrozenModel{part.module, read, options.dtype().toScalarType()}.Load(
      options.device(), Never);
}

// Numbered on from what the folder holds.
fs::path FreeName(const fs::path& folder, const char* extension) {
  for (int number = 0;; ++number) {
    const fs::path path = folder / absl::StrFormat("%03d.%s", number, extension);
    if (!Exists(path)) return path;
  }
}

absl::StatusOr<fs::path> Write(const fs::path& folder, const at::Tensor& frames,
                               const engine::Generation& generation) {
  const at::Tensor video = generation.strips ? eval::Strip(frames.cpu()).unsqueeze(0) : frames;
  const fs::path path = FreeName(folder, video.size(0) == 1 ? "png" : "mp4");
  VT_ASSIGN_OR_RETURN(const auto file,
                      reconstruct::OutputFile::Create(path, video.size(0), generation.fps));
  for (const at::Tensor& frame : video.cpu().unbind()) VT_RETURN_IF_ERROR(file->Append(frame));
  VT_RETURN_IF_ERROR(file->Commit());
  return fs::absolute(path);
}

absl::StatusOr<v1::Samples> Answer(engine::Recipe& recipe, const v1::Sampling& sampling,
                                   at::Device device, const fs::path& output) {
  const engine::Generation generation = recipe.Generates();
  const int64_t passes =
      generation.videos * generation.passes + generation.captions * generation.caption_passes;
  int64_t begun = 0;
  const auto before_pass = [&] {
    std::cerr << absl::StrCat("progress ", std::min(begun++, passes), " ", passes, "\n");
    return false;
  };
  v1::Samples samples;
  for (const v1::Prompt& prompt : sampling.prompts()) {
    if (spec::AsksForText(prompt)) {
      VT_ASSIGN_OR_RETURN(const std::string text,
                          recipe.Caption(samples.captions_size(), before_pass));
      v1::SampledCaption& caption = *samples.add_captions();
      caption.set_text(text);
      *caption.mutable_prompt() = prompt;
      continue;
    }
    VT_ASSIGN_OR_RETURN(const at::Tensor video,
                        recipe.Generate(samples.videos_size(), device, before_pass));
    VT_ASSIGN_OR_RETURN(const fs::path path, Write(output, video, generation));
    v1::SampledVideo& written = *samples.add_videos();
    written.set_path(ValidUtf8(path.string()));
    *written.mutable_prompt() = prompt;
  }
  return samples;
}

absl::StatusOr<v1::Samples> Sample(const v1::SamplingRequest& request) {
  VT_ASSIGN_OR_RETURN(const fs::path folder, checkpoint::Locate(request.source()));
  VT_ASSIGN_OR_RETURN(v1::JobSpec spec, SpecOf(request, folder));
  const v1::JobSpec resolved = spec;
  VT_ASSIGN_OR_RETURN(const auto recipe, recipes::Create(spec, &resolved));
  VT_ASSIGN_OR_RETURN(const checkpoint::Snapshot snapshot, checkpoint::Load(folder));
  if (recipe->Generates().videos > 0) {
    VT_RETURN_IF_ERROR(About("--output", FileSystem().EnsureFolder(request.output())));
  }

  const at::NoGradGuard no_grad;
  const at::Device device =
      at::hasCUDA() && at::getNumGPUs() > 0 ? at::Device(at::kCUDA, 0) : at::Device(at::kCPU);
  engine::AllowTf32(spec.train().tf32(), device);
  // Before the denoiser, so that the two are never in memory together.
  VT_ASSIGN_OR_RETURN(
      const auto prompts,
      engine::EncodePrompts(recipe->Needs(), device, SiblingProgram("").parent_path(), Never));
  for (const auto& prompt : prompts) VT_RETURN_IF_ERROR(prompt.status());
  recipe->TakePrompts(prompts);
  VT_RETURN_IF_ERROR(
      LoadWeights(recipe->Parts().front(), snapshot,
                  engine::KindOf(engine::ExportedWeights(spec, request.weights())),
                  at::device(device).dtype(engine::ComputeType(spec.train().precision()))));

  VT_ASSIGN_OR_RETURN(v1::Samples samples,
                      Answer(*recipe, SamplingOf(spec), device, request.output()));
  samples.set_step(static_cast<int32_t>(snapshot.step));
  return samples;
}

}  // namespace

absl::Status Serve() {
  v1::SamplingRequest request;
  if (!request.ParseFromIstream(&std::cin)) return Invalid("the input is not a SamplingRequest");
  const absl::StatusOr<v1::Samples> samples = Sample(request);
  if (!samples.ok()) return InFlagTerms(samples.status());
  google::protobuf::util::SerializeDelimitedToOstream(*samples, &std::cout);
  return absl::OkStatus();
}

}  // namespace vtrain::sample
