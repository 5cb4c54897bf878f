#include "worker/recipes/disco/views.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <utility>

#include "common/file_system.h"
#include "common/frame_rate.h"
#include "common/spec_fields.h"
#include "common/status.h"
#include "worker/media/companions.h"
#include "worker/recipes/diffusion/fit.h"

namespace vtrain::recipes::disco {
namespace {

const media::Location& Required(const dataset::Sample& sample, const char* name) {
  const dataset::Track* track = sample.track(name);
  TORCH_CHECK(track != nullptr, dataset::Describe(sample), " has no ", name);
  return track->media;
}

absl::Status CheckSameAspect(const media::Info& image, const media::Info& mask) {
  if (media::HaveSameShape(image, mask)) return absl::OkStatus();
  return Invalid("is ", mask.width, "x", mask.height, ", which is not the shape of the image's ",
                 image.width, "x", image.height);
}

absl::StatusOr<media::Window> WindowOfPose(const v1::JobSpec& spec, const dataset::Track& pose) {
  constexpr int64_t kMostUnasked = 256;
  const diffusion::VideoSize size = diffusion::SizeOfSamples(spec);
  media::Window window{.size = size.frame};
  if (!pose.info.image && pose.media.kind == media::Location::Kind::kFile) {
    window.fps = ParseFrameRate(spec.data().fps()).value_or(Rational());
  }
  const int64_t frames =
      window.fps.numerator > 0 ? FramesAt(pose.info, window.fps) : pose.info.frames;
  const bool asked = spec.diffusion().sampling().has_frames();
  if (asked && frames < size.frames) {
    return Invalid("has only ", frames, " of the ", size.frames, " frames that are asked for");
  }
  const bool sized = asked || spec.diffusion().disco().temporal();
  window.frames = static_cast<int32_t>(std::min(frames, sized ? size.frames : kMostUnasked));
  return window;
}

absl::Status AddPromptViews(const v1::JobSpec& spec, int number, const engine::Prompt::Probe& probe,
                            data::Row& row) {
  const v1::Prompt& prompt = spec.diffusion().sampling().prompts(number);
  const std::string key = spec::IndexKey("diffusion.sampling.prompts", number);
  row.name = key;
  const media::Window still{.size = diffusion::SizeOfSamples(spec).frame};
  VT_ASSIGN_OR_RETURN(const dataset::Track image, About(key + ".image", probe(prompt.image())));
  VT_ASSIGN_OR_RETURN(const dataset::Track mask, About(key + ".mask", probe(prompt.mask())));
  VT_RETURN_IF_ERROR(About(key + ".mask", CheckSameAspect(image.info, mask.info)));
  row.views[kReference] = {image.media, still};
  row.views[kReferenceMask] = {mask.media, still};
  if (prompt.pose().empty()) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const dataset::Track pose, About(key + ".pose", probe(prompt.pose())));
  VT_ASSIGN_OR_RETURN(const media::Window window, About(key + ".pose", WindowOfPose(spec, pose)));
  row.views[kPose] = {pose.media, window};
  return absl::OkStatus();
}

}  // namespace

int64_t ReferenceFrame(v1::ReferenceFrame rule, int64_t frames, RandomKey key) {
  constexpr int64_t kSparseStride = 30, kOneIn = 5;
  if (rule == v1::REFERENCE_FRAME_RANDOM) return key.Below(frames);
  const bool sparse =
      rule == v1::REFERENCE_FRAME_RANDOM_SPARSE ||
      (rule == v1::REFERENCE_FRAME_RANDOM_SPARSE_PART && key.With("part").Below(kOneIn) == 0);
  return sparse ? kSparseStride * key.Below((frames + kSparseStride - 1) / kSparseStride) : 0;
}

void AddViews(const v1::Disco& options, const engine::RowOrigin& origin, data::Row& row) {
  const dataset::Sample& sample = origin.sample;
  if (options.stage() == 2) row.views[kPose] = {Required(sample, kPose), row.window};
  if (sample.track(kReference) != nullptr) {
    for (const char* name : {kReference, kReferenceMask}) {
      row.views[name] = {Required(sample, name), OneFrame(row.window, 0)};
    }
    return;
  }
  media::Window window = row.window;
  if (options.stage() == 2) {
    const int64_t frame = origin.key ? ReferenceFrame(options.reference(), origin.item.frames,
                                                      origin.key->With("reference"))
                                     : 0;
    window = OneFrame(window, frame);
  }
  row.views[kReference] = {row.media, window};
  row.views[kReferenceMask] = {Required(sample, "mask"), window};
}

engine::Prompt BlankPrompt(int64_t smallest_side) {
  const auto side = static_cast<int32_t>(smallest_side);
  engine::Prompt prompt{.frames = 1, .size = {side, side}};
  prompt.complete = [size = prompt.size](const engine::Prompt::Probe& /*probe*/, data::Row& row) {
    row.name = "the blank reference";
    row.views[kReference] = row.views[kReferenceMask] = {.window = {.size = size}};
    return absl::OkStatus();
  };
  return prompt;
}

engine::Prompt PromptOf(const v1::JobSpec& spec, int number) {
  return {.frames = 1,
          .size = diffusion::SizeOfSamples(spec).frame,
          .complete = std::bind_front(AddPromptViews, std::cref(spec), number)};
}

}  // namespace vtrain::recipes::disco
