// From Inputs::prompts to what Recipe::TakePrompts takes.
#pragma once

#include <filesystem>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/data/batch.h"
#include "worker/data/row.h"
#include "worker/engine/inputs.h"
#include "worker/media/decoder_pool.h"

namespace vtrain::engine {

class EncoderSet;
class InputCache;

// Each prompt as a batch of one on the device, or why that prompt failed. It reads the cache if it
// can, never writes to it, and leaves no encoder loaded. `programs` is the folder of vt-decoder.
absl::StatusOr<std::vector<absl::StatusOr<data::Batch>>> EncodePrompts(
    const Inputs& inputs, at::Device device, const std::filesystem::path& programs,
    const Cancelled& cancelled);

// The same with a run's own encoders, which it may leave loaded. `cache` may be null.
absl::StatusOr<std::vector<absl::StatusOr<data::Batch>>> EncodePrompts(const Inputs& inputs,
                                                                       EncoderSet& encoders,
                                                                       InputCache* cache,
                                                                       media::DecoderPool& decoders,
                                                                       const Cancelled& cancelled);

// Without its views.
data::Row RowOf(const Prompt& prompt);

// Gives the row the pixels that it needs and lacks. Its errors are the decoder pool's.
absl::Status Decode(data::Row& row, media::DecoderPool& decoders);

}  // namespace vtrain::engine
