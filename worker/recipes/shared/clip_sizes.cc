#include "worker/recipes/shared/clip_sizes.h"

#include "common/status.h"
#include "worker/dataset/plan/planner.h"

namespace vtrain::recipes {
namespace {

// `value` must be `first` plus a multiple of `period`.
absl::Status CheckSize(std::string_view key, int64_t value, int64_t first, int64_t period) {
  if (value >= first && (value - first) % period == 0) return absl::OkStatus();
  const int64_t below = first + (value - first) / period * period;
  return Invalid(key, ": the model cannot take ", value, "; it needs ",
                 first % period == 0 ? "" : "1 more than ", "a multiple of ", period, ", such as ",
                 value < first ? absl::StrCat(first) : absl::StrCat(below, " or ", below + period));
}

}  // namespace

absl::Status SizeRule::Check(const std::string& prefix, int64_t frames,
                             media::FrameSize size) const {
  if (frames > 1) VT_RETURN_IF_ERROR(CheckSize(prefix + "frames", frames, shortest, time));
  VT_RETURN_IF_ERROR(CheckSize(prefix + "height", size.height, height, height));
  return CheckSize(prefix + "width", size.width, width, width);
}

absl::Status CheckClipSizes(const v1::JobSpec& spec, const SizeCheck& check) {
  const v1::Data& data = spec.data();
  if (const v1::Clip& clip = data.clip(); clip.has_frames()) {
    VT_RETURN_IF_ERROR(check("data.clip.", clip.frames(), {clip.height(), clip.width()}));
    if (spec.eval().has_frames()) {
      VT_RETURN_IF_ERROR(check("eval.", spec.eval().frames(), {clip.height(), clip.width()}));
    }
  }
  VT_ASSIGN_OR_RETURN(const auto shapes, dataset::BatchShapes(spec));
  for (const dataset::BatchShape& shape : shapes) {
    const std::string prefix = data.has_bucket_config() ? "data.bucket_config: " + shape.name + ": "
                                                        : "data.length_step: ";
    VT_RETURN_IF_ERROR(check(prefix, shape.frames, shape.size));
  }
  return absl::OkStatus();
}

}  // namespace vtrain::recipes
