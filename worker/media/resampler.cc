#include "worker/media/resampler.h"

#include <algorithm>
#include <cmath>
#include <cstring>

// The loader picks the AVX2 build or the plain one.
#define VT_CLONED __attribute__((target_clones("arch=x86-64-v3", "default")))

namespace vtrain::media {
namespace {

// Output is made in bands of this many rows. Once a band is transposed, a vector holds one of its
// columns, and filtering across needs no shuffles.
constexpr int kBand = 8;
constexpr int kBlock = 4 * kBand;  // Columns that are filtered down at once.

using Floats = float __attribute__((vector_size(4 * kBand)));
using Ints = int32_t __attribute__((vector_size(4 * kBand)));

// Eight floats at any address.
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  Floats values;
};

const Unaligned* At(const float* floats) { return reinterpret_cast<const Unaligned*>(floats); }

double Cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

template <typename Sample>
[[gnu::always_inline]] inline void SumRows(const uint8_t* top, ptrdiff_t row_bytes,
                                           const float* weights, int taps, int count, float* sums) {
  using Samples = Sample __attribute__((ext_vector_type(kBand)));
  int x = 0;
  for (; x + kBlock <= count; x += kBlock) {
    Floats block[kBlock / kBand] = {};
    for (int t = 0; t < taps; ++t) {
#pragma unroll
      for (int i = 0; i < kBlock / kBand; ++i) {
        Samples samples;
        std::memcpy(&samples, top + t * row_bytes + (x + i * kBand) * sizeof(Sample),
                    sizeof(samples));
        block[i] +=
            weights[t] * __builtin_convertvector(__builtin_convertvector(samples, Ints), Floats);
      }
    }
    std::memcpy(sums + x, block, sizeof(block));
  }
  for (; x < count; ++x) {
    float sum = 0;
    for (int t = 0; t < taps; ++t) {
      sum += weights[t] * reinterpret_cast<const Sample*>(top + t * row_bytes)[x];
    }
    sums[x] = sum;
  }
}

VT_CLONED void FilterDown(const Plane& plane, int y, int left, int count, float* sums) {
  const int taps = plane.down.taps;
  const float* weights = &plane.down.weights[y * taps];
  const uint8_t* top = plane.samples + plane.down.first[y] * plane.row_bytes;
  if (plane.wide) {
    SumRows<uint16_t>(top + 2 * left, plane.row_bytes, weights, taps, count, sums);
  } else {
    SumRows<uint8_t>(top + left, plane.row_bytes, weights, taps, count, sums);
  }
}

// rows: [kBand, count] to columns: [count, kBand]. Three perfect shuffles transpose a square.
VT_CLONED void Transpose(const float* rows, int count, float* columns) {
  for (int x = 0; x < count; x += kBand) {
    Floats square[kBand], next[kBand];
#pragma unroll
    for (int i = 0; i < kBand; ++i) square[i] = At(rows + i * count + x)->values;
#pragma unroll
    for (int round = 0; round < 3; ++round) {
#pragma unroll
      for (int i = 0; i < kBand / 2; ++i) {
        const Floats a = square[i], b = square[i + kBand / 2];
        next[2 * i] = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        next[2 * i + 1] = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
      }
      std::memcpy(square, next, sizeof(square));
    }
    std::memcpy(columns + x * kBand, square, sizeof(square));
  }
}

// `columns` starts at the plane's column `left`. band: [outputs, kBand].
VT_CLONED void FilterAcross(const Filter& filter, const float* columns, int left, float* band) {
  const int taps = filter.taps;
  const float* weights = filter.weights.data();
  for (const int first : filter.first) {
    const float* column = columns + (first - left) * kBand;
    Floats sum{};
    for (int t = 0; t < taps; ++t) sum += weights[t] * At(column + t * kBand)->values;
    std::memcpy(band, &sum, sizeof(sum));
    band += kBand;
    weights += taps;
  }
}

// bands: [3, width, kBand], of which the first `rows` rows are written.
VT_CLONED void WritePixels(const float* bands, int width, int rows, ColourMatrix colours,
                           uint8_t* rgb, ptrdiff_t x_stride, ptrdiff_t y_stride) {
  for (int x = 0; x < width; ++x, bands += kBand, rgb += x_stride) {
    const Floats a = At(bands)->values, b = At(bands + width * kBand)->values,
                 c = At(bands + 2 * width * kBand)->values;
    Ints pixels{};
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const std::array<float, 4>& mix = colours[i];
      Ints level =
          __builtin_convertvector(mix[0] * a + mix[1] * b + mix[2] * c + (mix[3] + 0.5F), Ints);
      level = level < 0 ? 0 : level;
      pixels |= (level > 255 ? 255 : level) << 8 * i;
    }
    int32_t column[kBand];
    std::memcpy(column, &pixels, sizeof(column));
    if (rows == kBand && x_stride == 3 && x + 1 < width) {
      // One store is faster than two, and the next column writes over the fourth byte.
#pragma unroll
      for (int y = 0; y < kBand; ++y) std::memcpy(rgb + y * y_stride, &column[y], 4);
    } else {
      for (int y = 0; y < rows; ++y) std::memcpy(rgb + y * y_stride, &column[y], 3);
    }
  }
}

}  // namespace

Filter Filter::Bicubic(int outputs, double start, double step, int begin, int end) {
  const double stretch = std::max(1.0, std::abs(step));
  const bool copies = std::abs(step) == 1 && start == std::round(start);
  const double reach = copies ? 0.5 : 2 * stretch;
  Filter filter{.taps = static_cast<int>(std::min<double>(std::ceil(2 * reach), end - begin))};
  filter.first.reserve(outputs);
  filter.weights.reserve(static_cast<size_t>(outputs) * filter.taps);
  for (int i = 0; i < outputs; ++i) {
    const double centre = std::clamp(start + i * step, begin - 0.5, end - 0.5);
    const int first =
        std::clamp(static_cast<int>(std::floor(centre - reach)) + 1, begin, end - filter.taps);
    filter.first.push_back(first);
    double sum = 0;
    for (int j = first; j < first + filter.taps; ++j) sum += Cubic((j - centre) / stretch);
    for (int j = first; j < first + filter.taps; ++j) {
      filter.weights.push_back(static_cast<float>(Cubic((j - centre) / stretch) / sum));
    }
  }
  return filter;
}

void Resample(const std::array<Plane, 3>& planes, const ColourMatrix& colours, uint8_t* rgb,
              ptrdiff_t x_stride, ptrdiff_t y_stride) {
  const int width = static_cast<int>(planes[0].across.first.size());
  const int height = static_cast<int>(planes[0].down.first.size());
  const size_t widest = planes[0].width + kBlock;
  std::vector<float> rows(kBand * widest), columns(kBand * widest), bands(3 * kBand * width);
  for (int top = 0; top < height; top += kBand) {
    const int band_rows = std::min(kBand, height - top);
    for (float* band = bands.data(); const Plane& plane : planes) {
      const auto [left, last] = std::minmax(plane.across.first.front(), plane.across.first.back());
      const int count = (last + plane.across.taps - left + kBlock - 1) / kBlock * kBlock;
      for (int y = 0; y < band_rows; ++y) {
        FilterDown(plane, top + y, left, std::min(count, plane.width - left), &rows[y * count]);
      }
      Transpose(rows.data(), count, columns.data());
      FilterAcross(plane.across, columns.data(), left, band);
      band += kBand * width;
    }
    WritePixels(bands.data(), width, band_rows, colours, rgb + top * y_stride, x_stride, y_stride);
  }
}

}  // namespace vtrain::media
