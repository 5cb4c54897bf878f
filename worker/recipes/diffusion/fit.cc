#include "worker/recipes/diffusion/fit.h"

#include "common/frame_rate.h"
#include "common/spec_fields.h"
#include "common/status.h"
#include "worker/recipes/diffusion/conditions.h"
#include "worker/recipes/shared/clip_sizes.h"

namespace vtrain::recipes::diffusion {
namespace {

absl::Status CheckWidths(const models::Denoiser::Sizes& sizes, const Encoders& encoders) {
  if (encoders.text()->width() != sizes.text_width) {
    return Invalid("diffusion.encoders.text: its embeddings are ", encoders.text()->width(),
                   " wide, but the denoiser's text_dim is ", sizes.text_width);
  }
  const int64_t channels = encoders.latents()->channels();
  if (channels != sizes.out_channels) {
    return Invalid("diffusion.encoders.autoencoder: its latents have ", channels,
                   " channels, but the denoiser's out_channels is ", sizes.out_channels);
  }
  const int64_t with_frame = 2 * channels + encoders.latents()->compression().time;
  if (sizes.in_channels != channels && sizes.in_channels != with_frame) {
    return Invalid("diffusion.denoiser.config.in_channels: must be ", channels,
                   " for text-to-video, or ", with_frame, " for image-to-video, not ",
                   sizes.in_channels);
  }
  const int64_t image_width = encoders.image() == nullptr ? 0 : encoders.image()->width();
  if (image_width == sizes.image_width) return absl::OkStatus();
  if (image_width == 0)
    return Invalid("diffusion.encoders.image: is required, since the denoiser has an image_dim");
  if (sizes.image_width == 0)
    return Invalid("diffusion.encoders.image: has no effect, since the denoiser has no image_dim");
  return Invalid("diffusion.encoders.image: its embeddings are ", image_width,
                 " wide, but the denoiser's image_dim is ", sizes.image_width);
}

absl::Status CheckImages(const v1::Diffusion& options, bool takes_image) {
  if (!takes_image && options.image_dropout() > 0) {
    return Invalid("diffusion.image_dropout: has no effect on a text-to-video model");
  }
  for (int i = 0; i < options.sampling().prompts_size(); ++i) {
    if (options.sampling().prompts(i).image().empty() != takes_image) continue;
    return Invalid(
        spec::IndexKey("diffusion.sampling.prompts", i), ".image: ",
        takes_image ? "is required by an image-to-video model"
                    : "has no effect on a text-to-video model, which is how vtrain runs TI2V too");
  }
  return absl::OkStatus();
}

}  // namespace

VideoSize SizeOfSamples(const v1::JobSpec& spec) {
  const v1::Sampling& own = spec.diffusion().sampling();
  const v1::Clip& clip = spec.data().clip();
  return {own.has_frames() ? own.frames() : clip.frames(),
          {own.has_height() ? own.height() : clip.height(),
           own.has_width() ? own.width() : clip.width()}};
}

double RateOfSamples(const v1::JobSpec& spec) {
  constexpr Rational kUsualRate{16, 1};
  const v1::Sampling& own = spec.diffusion().sampling();
  return own.has_fps() ? own.fps() : ParseFrameRate(spec.data().fps()).value_or(kUsualRate).value();
}

absl::Status CheckFit(const v1::JobSpec& spec, const models::Denoiser& denoiser,
                      const Encoders& encoders) {
  const models::Denoiser::Sizes sizes = denoiser.sizes();
  VT_RETURN_IF_ERROR(CheckWidths(sizes, encoders));
  VT_RETURN_IF_ERROR(
      CheckImages(spec.diffusion(), TakesFirstFrame(denoiser) || sizes.image_width > 0));
  const auto [time, space, shortest] = encoders.latents()->compression();
  const SizeRule rule{shortest, time, space * sizes.patch[1], space * sizes.patch[2]};
  const auto check = [&](const std::string& prefix, int64_t frames, media::FrameSize size) {
    VT_RETURN_IF_ERROR(rule.Check(prefix, frames, size));
    const std::vector<int64_t> latent = encoders.latents()->Shape(frames, size);
    if (latent[0] % sizes.patch[0] != 0) {
      return Invalid(prefix, "frames: ", frames, " give ", latent[0],
                     " latent frames, which the denoiser's patches of ", sizes.patch[0],
                     " do not divide");
    }
    for (int axis = 0; const char* name : {"frames", "height", "width"}) {
      if (latent[axis] / sizes.patch[axis] > sizes.max_patches) {
        return Invalid(prefix, name, ": gives more than the ", sizes.max_patches,
                       " patches that the denoiser has positions for");
      }
      ++axis;
    }
    return absl::OkStatus();
  };
  VT_RETURN_IF_ERROR(CheckClipSizes(spec, check));
  if (spec.diffusion().sampling().prompts().empty()) return absl::OkStatus();
  const VideoSize samples = SizeOfSamples(spec);
  return check("diffusion.sampling.", samples.frames, samples.frame);
}

}  // namespace vtrain::recipes::diffusion
