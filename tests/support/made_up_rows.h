#pragma once

#include <vector>

#include "worker/engine/batcher.h"
#include "worker/engine/encoder_reads.h"
#include "worker/engine/recipe.h"

namespace vtrain::test {

// The clip's row, with noise in the place of what its encoders would give.
inline data::Row MadeUpRow(const engine::Inputs& inputs, const dataset::Catalog& catalog,
                           const dataset::Clip& clip) {
  data::Row row = engine::RowOf(catalog, clip, inputs, std::nullopt);
  for (const engine::Encoder& encoder : inputs.encoders) {
    if (!engine::Applies(encoder, row)) continue;
    const media::Window& window = engine::WindowOf(encoder, row);
    row.fields[encoder.field] = engine::Noise(encoder.shape(window.frames, window.size),
                                              RandomKey(clip.item), at::device(at::kCPU));
  }
  return row;
}

inline data::Batch MadeUpPack(const engine::Inputs& inputs, const dataset::Catalog& catalog,
                              const std::vector<dataset::Clip>& clips) {
  std::vector<data::Row> rows;
  rows.reserve(clips.size());
  for (const dataset::Clip& clip : clips) rows.push_back(MadeUpRow(inputs, catalog, clip));
  return inputs.collate(rows);
}

}  // namespace vtrain::test
