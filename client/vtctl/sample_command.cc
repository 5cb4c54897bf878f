// `vtctl sample`: its flags and its report. vt-worker does the work.
#include <memory>
#include <string>
#include <vector>

#include <absl/strings/str_join.h>

#include "client/vtctl/data_program.h"
#include "client/vtctl/prompt_flags.h"
#include "client/vtctl/verbs.h"
#include "common/status.h"
#include "common/text.h"
#include "vtrain/v1/sampling.pb.h"

namespace vtrain::vtctl {
namespace {

struct Flags {
  v1::SamplingRequest request;
  PromptFlags prompts;
};

std::string Subject(const v1::Prompt& prompt) {
  if (!prompt.steps().empty()) return absl::StrJoin(prompt.steps(), " | ");
  return prompt.text().empty() ? prompt.pose() : prompt.text();
}

absl::Status Sample(const Arguments& arguments, Flags& flags) {
  VT_ASSIGN_OR_RETURN(const std::vector<v1::Prompt> prompts, flags.prompts.Prompts());
  flags.request.mutable_sampling()->mutable_prompts()->Assign(prompts.begin(), prompts.end());
  v1::Samples samples;
  return RunProgram("vt-worker", {"sample"}, flags.request, samples, [&] {
    std::string text;
    for (const v1::SampledVideo& video : samples.videos()) {
      absl::StrAppend(&text, Printable(video.path()), "  ", Printable(Subject(video.prompt())),
                      "\n");
    }
    for (const v1::SampledCaption& caption : samples.captions()) {
      absl::StrAppend(&text, Printable(caption.prompt().source()), "  ", Printable(caption.text()),
                      "\n");
    }
    return Print(arguments, samples, text);
  });
}

void AddSettings(CLI::App& verb, v1::Sampling& sampling) {
  const auto add = [&]<typename T>(const char* name, void (v1::Sampling::*set)(T),
                                   const char* help) {
    verb.add_option_function<T>(name, [&sampling, set](T value) { (sampling.*set)(value); }, help);
  };
  add("--steps", &v1::Sampling::set_steps, "Of the sampler");
  add("--guidance", &v1::Sampling::set_guidance, "Its scale; 1 means none");
  add("--shift", &v1::Sampling::set_shift, "For a flow model");
  add("--eta", &v1::Sampling::set_eta, "For a DDPM model");
  add("--frames", &v1::Sampling::set_frames, "With 1, the result is a picture");
  add("--height", &v1::Sampling::set_height, "In pixels");
  add("--width", &v1::Sampling::set_width, "In pixels");
  add("--fps", &v1::Sampling::set_fps, "The rate at which the videos play");
}

}  // namespace

void AddSampleVerb(const Verbs& verbs) {
  const auto flags = std::make_shared<Flags>();
  CLI::App& verb = verbs.Add(
      {"sample",
       "Generate videos or captions on this machine; what is left out is as in the run's spec",
       {"runs/my-lora --prompt 'a red fox in snow' --seed 7",
        "runs/my-lora/checkpoints/step-00000500 -o early",
        "runs/my-i2v --prompt 'it turns its head' --image fox.png --frames 33",
        "runs/disco --image me.png --mask me-mask.png --pose dance.mp4",
        "runs/how-to --image kitchen.jpg --step 'crack an egg' --step 'whisk it'",
        "runs/lance --source clip.mp4"}},
      Locally([flags](const Arguments& arguments) { return Sample(arguments, *flags); }));
  v1::SamplingRequest& request = flags->request;
  verb.add_option("CHECKPOINT", *request.mutable_source(), "A checkpoint, or a run for its newest")
      ->type_name(kFileType)
      ->required();
  request.set_output("samples");
  verb.add_option("-o,--output", *request.mutable_output(), "The folder; no file in it is replaced")
      ->type_name(kFileType)
      ->capture_default_str();
  flags->prompts.AddTo(verb);
  verb.add_option_function<std::string>(
      "--negative-prompt",
      [&request](const std::string& text) { request.set_negative_prompt(ValidUtf8(text)); },
      "What guidance steers away from");
  AddSettings(verb, *request.mutable_sampling());
  verb.add_option("--weights", *request.mutable_weights(), "If the run has an average")
      ->check(CLI::IsMember({"live", "ema"}));
  verb.add_option("--precision", *request.mutable_precision(), "In place of train.precision")
      ->check(CLI::IsMember({"fp32", "bf16", "fp16"}));
}

}  // namespace vtrain::vtctl
