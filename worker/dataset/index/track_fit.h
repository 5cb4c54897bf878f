#pragma once

#include <absl/status/status.h>

#include "common/spec_tracks.h"
#include "worker/dataset/sample.h"

namespace vtrain::dataset {

// Whether a sample has the tracks that the job needs, and whether they, and its captions for each
// frame, fit its frames. All have been probed. `by_time` is whether frames are chosen at a rate.
absl::Status CheckTracksFit(const Sample& sample, const media::Info& info,
                            const spec::SampleNeeds& needs, bool by_time);

}  // namespace vtrain::dataset
