#include "common/spec_data.h"

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <string>

#include "common/bucket_config.h"
#include "common/frame_rate.h"
#include "common/spec_fields.h"
#include "common/spec_tracks.h"
#include "common/status.h"
#include "common/tasks.h"

namespace vtrain::spec {
namespace {

absl::Status CheckRecipeReads(const v1::JobSpec& spec, const v1::Source& source,
                              const std::string& key) {
  const SampleNeeds needs(spec);
  for (const std::string_view track : kTracks) {
    if (ChosenColumn(source, track).empty() || needs.MayRead(track)) continue;
    return Invalid(key, ".columns.", track, ": has no effect, since this job reads no ", track);
  }
  for (const std::string& group : source.groups()) {
    if (!spec.has_unified()) return Invalid(key, ".groups: has no effect except with unified");
    if (std::ranges::count(spec.unified().tasks(), group, GroupOf) > 0) continue;
    return Invalid(key, ".groups: no task belongs to '", group, "'");
  }
  return absl::OkStatus();
}

absl::Status CheckSource(const v1::JobSpec& spec, const v1::Source& source,
                         const std::string& key) {
  VT_RETURN_IF_ERROR(CheckRecipeReads(spec, source, key));
  if (source.layout() == v1::LAYOUT_AUTO) return absl::OkStatus();
  VT_RETURN_IF_ERROR(Forbid(source, key, {"media_column", "caption_column", "base"},
                            "has no effect unless layout is auto, which alone reads manifests"));
  if (source.has_columns()) {
    return Invalid(key,
                   ".columns: has no effect unless layout is auto, which alone reads manifests");
  }
  if (source.layout() != v1::LAYOUT_TREE) return absl::OkStatus();
  return Forbid(source, key, {"frames_fps"}, "has no effect when layout is tree");
}

absl::Status CheckSources(const v1::JobSpec& spec) {
  const v1::Data& data = spec.data();
  for (int i = 0; i < data.train_size(); ++i) {
    VT_RETURN_IF_ERROR(CheckSource(spec, data.train(i), IndexKey("data.train", i)));
  }
  for (int i = 0; i < data.validation_size(); ++i) {
    const std::string key = IndexKey("data.validation", i);
    VT_RETURN_IF_ERROR(CheckSource(spec, data.validation(i), key));
    VT_RETURN_IF_ERROR(Forbid(data.validation(i), key, {"weight"}, "has no effect on validation"));
  }
  if (data.validation().empty()) return absl::OkStatus();
  return Forbid(data, "data", {"validation_split"}, "give this or data.validation, not both");
}

absl::Status CheckClip(const v1::Data& data) {
  const v1::Clip& clip = data.clip();
  const bool given = clip.has_frames() || clip.has_height() || clip.has_width();
  if (HasBuckets(data) && !HasValidation(data)) {
    return given ? Invalid("data.clip: has no effect with data.bucket_config and no validation")
                 : absl::OkStatus();
  }
  const std::string_view why = HasBuckets(data) ? ", as the shape of validation clips" : "";
  if (!given) return Invalid("data.clip: is required", why);
  for (const std::string_view name : {"frames", "height", "width"}) {
    if (!IsChosen(clip, name)) return Invalid("data.clip.", name, ": is required", why);
  }
  return absl::OkStatus();
}

absl::Status CheckBuckets(const v1::Data& data) {
  if (!HasBuckets(data)) {
    return Forbid(data, "data", {"bucket_grid"}, "has no effect without data.bucket_config");
  }
  VT_RETURN_IF_ERROR(
      Forbid(data, "data", {"batch_size"},
             "has no effect with data.bucket_config, where each bucket has its own"));
  VT_RETURN_IF_ERROR(Forbid(data, "data", {"image_ratio", "image_batch_size"},
                            "has no effect with data.bucket_config; add buckets of 1 frame"));
  return Forbid(data, "data", {"min_frames", "length_step", "length_order"},
                "has no effect with data.bucket_config; add a bucket for each length");
}

// Of all the clips that the job cuts.
absl::StatusOr<int32_t> MostFrames(const v1::Data& data) {
  int32_t most = data.clip().frames();
  if (!HasBuckets(data)) return most;
  VT_ASSIGN_OR_RETURN(const std::vector<BucketResolution> resolutions, ParseBucketConfig(data));
  for (const BucketResolution& resolution : resolutions) {
    most = std::max(most, resolution.lengths.front().frames);
  }
  return most;
}

absl::Status CheckSampling(const v1::Data& data, int32_t most_frames) {
  if (most_frames == 1) {
    VT_RETURN_IF_ERROR(Forbid(data, "data",
                              {"frame_stride", "max_frame_stride", "max_fps", "image_ratio"},
                              "has no effect on clips of 1 frame"));
  }
  if (!data.fps().empty()) {
    VT_RETURN_IF_ERROR(About("data.fps", ParseFrameRate(data.fps()).status()));
    return Forbid(data, "data", {"frame_stride", "max_frame_stride", "max_fps"},
                  "give this or data.fps, not both");
  }
  if (data.has_max_fps()) {
    return Forbid(data, "data", {"frame_stride", "max_frame_stride"},
                  "give this or data.max_fps, not both");
  }
  if (data.has_max_frame_stride() && data.max_frame_stride() <= data.frame_stride()) {
    return Invalid("data.max_frame_stride: must be above data.frame_stride, ", data.frame_stride());
  }
  return absl::OkStatus();
}

absl::Status CheckMixing(const v1::Data& data) {
  if (data.image_ratio() == 0) {
    VT_RETURN_IF_ERROR(
        Forbid(data, "data", {"image_batch_size"}, "has no effect without data.image_ratio"));
  }
  if (!data.has_min_frames()) {
    return Forbid(data, "data", {"length_step", "length_order"},
                  "has no effect without data.min_frames");
  }
  if (data.length_order() == v1::LENGTH_ORDER_ROUNDS) {
    VT_RETURN_IF_ERROR(Forbid(data, "data", {"image_ratio"},
                              "its steps would break up the rounds of data.length_order"));
  }
  if (data.min_frames() > data.clip().frames() - data.length_step()) {
    return Invalid("data.min_frames: must be at least data.length_step, ", data.length_step(),
                   ", below data.clip.frames, ", data.clip().frames());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckData(const v1::JobSpec& spec) {
  const v1::Data& data = spec.data();
  VT_RETURN_IF_ERROR(CheckSources(spec));
  // The tasks give the clips their shapes.
  if (spec.has_unified()) return CheckSampling(data, std::numeric_limits<int32_t>::max());
  VT_ASSIGN_OR_RETURN(const int32_t most_frames, MostFrames(data));
  VT_RETURN_IF_ERROR(CheckClip(data));
  VT_RETURN_IF_ERROR(CheckBuckets(data));
  VT_RETURN_IF_ERROR(CheckSampling(data, most_frames));
  return CheckMixing(data);
}

}  // namespace vtrain::spec
