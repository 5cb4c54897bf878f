#pragma once

#include <filesystem>

#include <absl/status/status.h>

#include "worker/engine/cache_share.h"
#include "worker/engine/encoder_set.h"
#include "worker/engine/input_cache.h"

namespace vtrain::engine {

// Collective. Opens the cache, and encodes what it lacks of the remainder and the prompts. Ranks
// wait for each other through files in `staging`, and all get the same result.
absl::Status FillCache(const TrainingContext& context, const Inputs& inputs,
                       const Remainder& remainder, const std::filesystem::path& staging,
                       EncoderSet& encoders, InputCache& cache);

}  // namespace vtrain::engine
