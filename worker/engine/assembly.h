// From rows to a batch.
#pragma once

#include <span>

#include <absl/status/statusor.h>

#include "worker/data/row.h"
#include "worker/engine/inputs.h"

namespace vtrain::engine {

// Prompts count as evaluation.
enum class Purpose { kTraining, kEvaluation };

// Marks what must be decoded because the batch holds its pixels.
void AskForPixelFields(const Inputs& inputs, Purpose purpose, data::Row& row);

// Stacks or collates rows that have their encoders' fields, and the pixels that were asked for.
// Stacked training rows leave out `video`, which the loader has decoded into one tensor.
absl::StatusOr<data::Batch> Assemble(const Inputs& inputs, Purpose purpose,
                                     std::span<data::Row> rows);

// Zeros in the shapes of a real batch of evaluation, on the CPU; or else a pack of no rows.
data::Batch BlankBatch(const Inputs& inputs, int64_t clips, const media::Window& window);

}  // namespace vtrain::engine
