// From encoded rows to a pack.
#pragma once

#include <span>

#include "worker/data/row.h"
#include "worker/recipes/unified/networks.h"

namespace vtrain::recipes::unified {

// The fields that a pack has besides those of its layout. It may lack the first two.
inline constexpr const char* kVisionTokens = "vision_tokens";  // [v, width]
inline constexpr const char* kMoments = "moments";             // [m, the cells of a patch, C]
inline constexpr const char* kNoised = "noised";           // long: which of the m are generated.
inline constexpr const char* kPictures = "host/pictures";  // long [latents, 2]: tokens and key.
inline constexpr const char* kSamples = "host/samples";    // long [samples, 2]: kind and labels.

// Each row has a Plan and its views' fields. Without rows, the pack is one token, and has no loss.
data::Batch Collate(const Networks& networks, std::span<const data::Row> rows);

// A pack of the greatest length, of samples of the greatest length.
data::Batch FullestPack(const v1::Unified& options, const Networks& networks);

}  // namespace vtrain::recipes::unified
