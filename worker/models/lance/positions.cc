#include "worker/models/lance/positions.h"

#include <vector>

#include <ATen/ATen.h>

#include "worker/models/qwen_layers.h"

namespace vtrain::models::lance {
namespace {

// [m] -> fp32 [m, width / 2]
at::Tensor Angles(const at::Tensor& values, int64_t width, double base = 10000) {
  const at::Tensor real = values.to(at::kFloat);
  return at::outer(real, qwen::Frequencies(width / 2, base, real.options()));
}

}  // namespace

at::Tensor LatentCells(const Config& config, int64_t frames, int64_t rows, int64_t columns) {
  const auto axis = [&](int64_t count, int64_t most) {
    const at::Tensor places = at::arange(count, at::device(at::kCPU).dtype(at::kLong));
    return config.interpolate_pos ? (places * most).floor_divide(count) : places;
  };
  return at::cartesian_prod({axis(frames, config.max_num_frames / 4 + 1),
                             axis(rows, config.max_latent_size),
                             axis(columns, config.max_latent_size)});
}

at::Tensor CellEmbedding(const at::Tensor& cells, int64_t width) {
  const int64_t third = width / 6 * 2;
  std::vector<at::Tensor> parts;
  for (int64_t axis = 0; axis < 3; ++axis) {
    const at::Tensor angles = Angles(cells.select(1, axis), axis < 2 ? third : width - 2 * third);
    parts.insert(parts.end(), {angles.sin(), angles.cos()});
  }
  return at::cat(parts, 1);
}

at::Tensor TimeFeatures(const at::Tensor& times) {
  const at::Tensor angles = Angles(times, kTimeFeatures);
  return at::cat({angles.cos(), angles.sin()}, 1);
}

at::Tensor RotaryAngles(const Config& config, const at::Tensor& positions) {
  const auto along = [&](int64_t axis) {
    return Angles(positions[axis], config.head_dim, config.rope_theta);
  };
  if (!config.multimodal_rope) return along(0);
  std::vector<at::Tensor> sections;
  sections.reserve(3);
  for (int64_t axis = 0; axis < 3; ++axis)
    sections.push_back(along(axis).split_with_sizes(config.mrope_section, 1)[axis]);
  return at::cat(sections, 1);
}

}  // namespace vtrain::models::lance
