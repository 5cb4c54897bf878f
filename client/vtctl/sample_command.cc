// `vtctl sample`: its flags and its report. vt-worker does the work.
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "client/vtctl/data_program.h"
#include "client/vtctl/verbs.h"
#include "common/text.h"
#include "vtrain/v1/sampling.pb.h"

namespace vtrain::vtctl {
namespace {

struct Flags {
  v1::SamplingRequest request;
  std::vector<std::string> prompts;
  std::string image;
  uint32_t seed = 0;
};

absl::Status Sample(const Arguments& arguments, Flags& flags) {
  for (const std::string& text : flags.prompts) {
    v1::Prompt& prompt = *flags.request.mutable_sampling()->add_prompts();
    prompt.set_text(ValidUtf8(text));
    prompt.set_seed(flags.seed);
    if (!flags.image.empty())
      prompt.set_image(ValidUtf8(std::filesystem::absolute(flags.image).string()));
  }
  v1::Samples samples;
  return RunProgram("vt-worker", {"sample"}, flags.request, samples, [&] {
    std::string text;
    for (const v1::SampledVideo& video : samples.videos()) {
      absl::StrAppend(&text, Printable(video.path()), "  ", Printable(video.prompt().text()), "\n");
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
  CLI::App& verb =
      verbs.Add({"sample",
                 "Generate videos on this machine; what is left out is as in the run's spec",
                 {"runs/my-lora --prompt 'a red fox in snow' --seed 7",
                  "runs/my-lora/checkpoints/step-00000500 -o early",
                  "runs/my-i2v --prompt 'it turns its head' --image fox.png --frames 33"}},
                Locally([flags](const Arguments& arguments) { return Sample(arguments, *flags); }));
  v1::SamplingRequest& request = flags->request;
  verb.add_option("CHECKPOINT", *request.mutable_source(), "A checkpoint, or a run for its newest")
      ->type_name(kFileType)
      ->required();
  request.set_output("samples");
  verb.add_option("-o,--output", *request.mutable_output(), "The folder; no file in it is replaced")
      ->type_name(kFileType)
      ->capture_default_str();
  CLI::Option* prompt =
      verb.add_option("--prompt", flags->prompts, "One video for each")->allow_extra_args(false);
  verb.add_option("--seed", flags->seed, "Of each --prompt")->needs(prompt);
  verb.add_option("--image", flags->image, "Their first frame, for image-to-video")
      ->type_name(kFileType)
      ->needs(prompt);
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
