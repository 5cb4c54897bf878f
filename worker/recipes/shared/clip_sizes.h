#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/media/frame_size.h"

namespace vtrain::recipes {

// A clip has one frame, or else `shortest` plus a multiple of `time`. Its sides are multiples of
// `height` and `width`.
struct SizeRule {
  int64_t shortest, time, height, width;

  // Errors start with `prefix` and "frames", "height" or "width".
  absl::Status Check(const std::string& prefix, int64_t frames, media::FrameSize size) const;
};

using SizeCheck =
    std::function<absl::Status(const std::string& prefix, int64_t frames, media::FrameSize size)>;

// Checks every size that the spec's clips can have.
absl::Status CheckClipSizes(const v1::JobSpec& spec, const SizeCheck& check);

}  // namespace vtrain::recipes
