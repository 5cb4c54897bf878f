// Which pictures DisCo sees besides its target. Those of one sample share its crop.
#pragma once

#include "vtrain/v1/job_spec.pb.h"
#include "worker/engine/inputs.h"

namespace vtrain::recipes::disco {

// The names of the views. The first two have one frame, and the pose has the target's.
inline constexpr const char* kReference = "reference";
inline constexpr const char* kReferenceMask = "reference_mask";
inline constexpr const char* kPose = "pose";

// The frame of a video of `frames` that the rule picks.
int64_t ReferenceFrame(v1::ReferenceFrame rule, int64_t frames, RandomKey key);

// See Inputs::complete.
void AddViews(const v1::Disco& options, const engine::RowOrigin& origin, data::Row& row);

// One whose reference is blank, as a dropped one is.
engine::Prompt BlankPrompt(int64_t smallest_side);
// The spec's prompt of that number. The spec must outlive it.
engine::Prompt PromptOf(const v1::JobSpec& spec, int number);

}  // namespace vtrain::recipes::disco
