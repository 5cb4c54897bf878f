// What a batch takes from the text of a dataset's index: captions and columns.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "common/random_key.h"
#include "worker/dataset/catalog.h"
#include "worker/engine/inputs.h"

namespace vtrain::engine {

bool AnyReads(const Inputs& inputs, Encoder::Reads reads);
// A row's one, or those of its frames.
bool ReadsCaptions(const Inputs& inputs);

// One of the sample's captions by the key, or without a key its first. Blank ones do not count.
std::string CaptionOf(const dataset::Sample& sample, const Inputs& inputs,
                      std::optional<RandomKey> key);

// One for each of the window's frames, of a sample with `caption_per_frame`.
std::vector<std::string> FrameCaptionsOf(const dataset::Sample& sample, const media::Info& info,
                                         const media::Window& window, const Inputs& inputs);

// Errors name the file and the column.
absl::StatusOr<at::Tensor> ColumnOf(const dataset::Sample& sample, const Column& column);

// Refuses what a batch would fail on. Returns what to tell the user of missing captions, if any.
absl::StatusOr<std::string> CheckSamples(const Inputs& inputs, const dataset::Catalog& train,
                                         const dataset::Catalog& validation);

}  // namespace vtrain::engine
