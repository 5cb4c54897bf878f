// Scales three planes and mixes them into RGB in one pass, reading only the samples that it needs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace vtrain::media {

// Along one axis, output i is the sum over t < taps of weights[i * taps + t] * input[first[i] + t].
struct Filter {
  // Antialiased bicubic, as in Pillow. Output i lies at `start + i * step`, where input j lies at
  // j; `step` may be negative. Only inputs in [begin, end) are used.
  static Filter Bicubic(int outputs, double start, double step, int begin, int end);

  int taps = 0;
  std::vector<int> first;
  std::vector<float> weights;
};

struct Plane {
  const uint8_t* samples = nullptr;
  ptrdiff_t row_bytes = 0;
  int width = 0;
  bool wide = false;  // 16 bits a sample, not 8.
  Filter across, down;
};

// Each row gives red, green or blue, from 0 to 255: a weight for each plane, and then an offset.
using ColourMatrix = std::array<std::array<float, 4>, 3>;

// Writes output pixel (x, y) to rgb + x * x_stride + y * y_stride.
void Resample(const std::array<Plane, 3>& planes, const ColourMatrix& colours, uint8_t* rgb,
              ptrdiff_t x_stride, ptrdiff_t y_stride);

}  // namespace vtrain::media
