// `vtctl reconstruct`: its flags and its report. vt-worker does the work.
#include <memory>
#include <string>

#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <google/protobuf/json/json.h>

#include "client/vtctl/data_program.h"
#include "client/vtctl/verbs.h"
#include "common/file_descriptor.h"
#include "common/text.h"
#include "vtrain/v1/reconstruction.pb.h"

namespace vtrain::vtctl {
namespace {

using Request = v1::ReconstructionRequest;

struct Flags {
  Request request;
  std::string architecture, entry, config;
};

absl::Status ReadConfig(const std::string& flag, v1::Model& model) {
  VT_ASSIGN_OR_RETURN(const std::string text, flag.starts_with('{') ? flag : ReadFile(flag));
  if (google::protobuf::json::JsonStringToMessage(text, model.mutable_config()).ok())
    return absl::OkStatus();
  return Invalid("is not a valid JSON object");
}

std::string Text(const v1::Reconstruction& result) {
  std::string text = absl::StrFormat(
      "Video   %s of %dx%d\nLatent  %s (channels, frames, height, width)\nModel   %s on %s, ",
      Counted(result.frames(), "frame"), result.width(), result.height(),
      absl::StrJoin(result.latent_shape(), " x "), result.architecture(), result.device());
  absl::StrAppend(&text, result.exact() ? "exact" : "blended from tiles", "\n");
  absl::StrAppendFormat(&text, "PSNR    %.2f dB\n", result.psnr());
  if (result.has_ssim()) absl::StrAppendFormat(&text, "SSIM    %.4f\n", result.ssim());
  if (!result.path().empty()) absl::StrAppend(&text, "Wrote   ", Printable(result.path()), "\n");
  return text;
}

absl::Status Reconstruct(const Arguments& arguments, Flags& flags) {
  v1::Model& model = *flags.request.mutable_model();
  model.set_architecture(ValidUtf8(flags.architecture));
  model.set_entry(ValidUtf8(flags.entry));
  if (!flags.config.empty()) VT_RETURN_IF_ERROR(About("--config", ReadConfig(flags.config, model)));
  v1::Reconstruction result;
  return RunProgram("vt-worker", {"reconstruct"}, flags.request, result,
                    [&] { return Print(arguments, result, Text(result)); });
}

void AddNumbers(CLI::App& verb, Request& request) {
  const auto add = [&](const char* name, void (Request::*set)(int32_t), int least,
                       const char* help) {
    verb.add_option_function<int32_t>(
            name, [&request, set](int32_t value) { (request.*set)(value); }, help)
        ->check(AtLeast(least));
  };
  add("--start", &Request::set_start, 0, "The first frame, from 0");
  add("--frames", &Request::set_frames, 1, "At most this many; by default all");
  add("--height", &Request::set_height, 1, "Scale to this height");
  add("--width", &Request::set_width, 1, "Scale to this width; with --height, crop the centre");
  add("--tile", &Request::set_tile, 0,
      "The side of blended tiles in pixels, or 0 for whole frames");
  add("--tile-overlap", &Request::set_tile_overlap, 0, "In pixels; by default a quarter");
  add("--chunk", &Request::set_chunk, 1, "The frames that the model takes at a time");
  add("--chunk-overlap", &Request::set_chunk_overlap, 0,
      "In frames, where chunks are blended; by default a quarter");
}

}  // namespace

void AddReconstructVerb(const Verbs& verbs) {
  const auto flags = std::make_shared<Flags>();
  CLI::App& verb = verbs.Add(
      {"reconstruct",
       "Pass a video or image through an autoencoder on this machine, and score it",
       {"runs/my-vae clip.mp4 -o out.mp4 --side-by-side",
        "Wan2.1_VAE.pth clip.mp4 --height 480 --frames 81 --precision bf16",
        "last.ckpt photo.jpg -o out.png --architecture wf_vae --config wf.json"}},
      Locally([flags](const Arguments& arguments) { return Reconstruct(arguments, *flags); }));
  Request& request = flags->request;
  verb.add_option("MODEL", *request.mutable_source(),
                  "A run, a checkpoint, a model folder, a file of weights, or hf://...")
      ->type_name(kFileType)
      ->required();
  verb.add_option("VIDEO", *request.mutable_video(), "A video, an image, or a folder of frames")
      ->type_name(kFileType)
      ->required();
  CLI::Option* output =
      verb.add_option("-o,--output", *request.mutable_output(), "A new .mp4 or .png for the result")
          ->type_name(kFileType);
  verb.add_flag_callback(
          "--side-by-side", [&request] { request.set_side_by_side(true); },
          "Put the original on its left")
      ->needs(output);
  verb.add_option("--architecture", flags->architecture, "For weights that come without a config");
  verb.add_option("--config", flags->config, "Keys of the model's config: a JSON file, or {...}")
      ->type_name(kFileType);
  verb.add_option("--entry", flags->entry, "Where the weights are in a file that holds more");
  verb.add_option("--weights", *request.mutable_weights(), "Of a run; by default, as its spec says")
      ->check(CLI::IsMember({"live", "ema"}));
  verb.add_option("--precision", *request.mutable_precision(), "By default fp32")
      ->check(CLI::IsMember({"fp32", "bf16", "fp16"}));
  AddNumbers(verb, request);
}

}  // namespace vtrain::vtctl
