#include "worker/kernels/cpu_matmul.h"

#include <algorithm>
#include <numeric>

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <xmmintrin.h>

#include "worker/kernels/cpu_vector.h"

namespace vtrain::kernels {
namespace {

// A tile of six rows and two vectors stays in registers, six rows of `a` in the first cache, and
// a block of `b` in the second.
constexpr int64_t kTileRows = 6, kSlabRows = 8 * kTileRows, kMostColumns = 192, kMostDepth = 384;

int64_t Pieces(int64_t size, int64_t piece) { return (size + piece - 1) / piece; }

struct Matrix {
  const float* data;
  int64_t rows, columns, row_step, column_step;  // One of the steps is 1.

  Matrix Part(int64_t row, int64_t most_rows, int64_t column, int64_t most_columns) const {
    return {data + row * row_step + column * column_step, std::min(most_rows, rows - row),
            std::min(most_columns, columns - column), row_step, column_step};
  }
  Matrix Transposed() const { return {data, columns, rows, column_step, row_step}; }
};

// To [panels, rows, kWidth], with zeros beyond the last column.
template <int64_t kWidth>
VT_INLINE void Pack(const Matrix& from, float* to) {
  const int64_t columns = from.columns / kWidth * kWidth;
  int64_t rows = 0;
  if (from.column_step == 1) {
    for (; rows < from.rows; ++rows) {
      for (int64_t c = 0; c < columns; c += kWidth)
        std::memcpy(to + c * from.rows + rows * kWidth, from.data + rows * from.row_step + c,
                    kWidth * sizeof(float));
    }
  } else if (kWidth % 4 == 0) {
    rows = from.rows / 4 * 4;
    for (int64_t c = 0; c < columns; c += 4) {
      const float* source = from.data + c * from.column_step;
      float* target = to + c / kWidth * kWidth * from.rows + c % kWidth;
      for (int64_t r = 0; r < rows; r += 4) {
        __m128 square[4];
        for (int64_t i = 0; i < 4; ++i) square[i] = _mm_loadu_ps(source + i * from.column_step + r);
        _MM_TRANSPOSE4_PS(square[0], square[1], square[2], square[3]);
        for (int64_t i = 0; i < 4; ++i) _mm_storeu_ps(target + (r + i) * kWidth, square[i]);
      }
    }
  }
  for (int64_t c = 0; c < Pieces(from.columns, kWidth) * kWidth; ++c) {
    for (int64_t r = c < columns ? rows : 0; r < from.rows; ++r) {
      to[(c / kWidth * from.rows + r) * kWidth + c % kWidth] =
          c < from.columns ? from.data[r * from.row_step + c * from.column_step] : 0;
    }
  }
}

// What the products go into, and what is added to them: nothing, a bias, or earlier sums.
struct Target {
  float* data;
  int64_t row_step;
  const float* added;
  int64_t added_row_step;

  Target At(int64_t row, int64_t column) const {
    return {data + row * row_step + column, row_step,
            added == nullptr ? nullptr : added + row * added_row_step + column, added_row_step};
  }
};

template <typename Vector, int64_t kColumnStep>
VT_INLINE void MultiplyTile(const Matrix& a, const float* panel, int64_t columns,
                            const Target& to) {
  constexpr int64_t kWidth = 2 * sizeof(Vector) / sizeof(float);
  const float* rows[kTileRows];
#pragma GCC unroll 6
  for (int64_t i = 0; i < kTileRows; ++i) {
    const int64_t row = std::min(i, a.rows - 1);
    rows[i] = a.data + row * a.row_step;
    __builtin_prefetch(to.data + row * to.row_step, 1);
  }
  Vector sums[kTileRows][2] = {};
#pragma GCC unroll 4
  for (int64_t k = 0; k < a.columns; ++k) {
    Vector left, right;
    std::memcpy(&left, panel + k * kWidth, sizeof(Vector));
    std::memcpy(&right, panel + k * kWidth + kWidth / 2, sizeof(Vector));
#pragma GCC unroll 6
    for (int64_t i = 0; i < kTileRows; ++i) {
      sums[i][0] += rows[i][k * kColumnStep] * left;
      sums[i][1] += rows[i][k * kColumnStep] * right;
    }
  }
  const auto store = [&](int64_t count) VT_INLINE_LAMBDA {
#pragma GCC unroll 6
    for (int64_t i = 0; i < kTileRows; ++i) {
      if (i >= a.rows) continue;
      Vector row[2] = {};
      if (to.added != nullptr)
        std::memcpy(row, to.added + i * to.added_row_step, count * sizeof(float));
      row[0] += sums[i][0];
      row[1] += sums[i][1];
      std::memcpy(to.data + i * to.row_step, row, count * sizeof(float));
    }
  };
  if (columns >= kWidth) return store(kWidth);
  store(columns);
}

// `b` has at most kMostColumns.
template <typename Vector>
VT_INLINE void MultiplyBlock(const Matrix& a, const Matrix& b, Target to, float* scratch) {
  constexpr int64_t kWidth = 2 * sizeof(Vector) / sizeof(float);
  float *const of_b = scratch, *const of_a = scratch + kMostColumns * kMostDepth;
  const int64_t depth = Pieces(b.rows, Pieces(b.rows, kMostDepth));
  for (int64_t k = 0; k < b.rows; k += depth) {
    Pack<kWidth>(b.Part(k, depth, 0, b.columns), of_b);
    for (int64_t first = 0; first < a.rows; first += kSlabRows) {
      const Matrix slab = a.Part(first, kSlabRows, k, depth);
      if (a.column_step != 1) Pack<kTileRows>(slab.Transposed(), of_a);
      for (int64_t r = 0; r < slab.rows; r += kTileRows) {
        const Matrix rows = slab.Part(r, kTileRows, 0, depth);
        const Matrix packed{of_a + r * rows.columns, rows.rows, rows.columns, 1, kTileRows};
        for (int64_t c = 0; c < b.columns; c += kWidth) {
          const float* panel = of_b + c * rows.columns;
          if (a.column_step == 1) {
            MultiplyTile<Vector, 1>(rows, panel, b.columns - c, to.At(first + r, c));
          } else {
            MultiplyTile<Vector, kTileRows>(packed, panel, b.columns - c, to.At(first + r, c));
          }
        }
      }
    }
    to = {to.data, to.row_step, to.data, to.row_step};
  }
}

[[VT_AVX2]] void MultiplyWithAvx2(const Matrix& a, const Matrix& b, const Target& to,
                                  float* scratch) {
  MultiplyBlock<Floats>(a, b, to, scratch);
}
[[VT_AVX512]] void MultiplyWithAvx512(const Matrix& a, const Matrix& b, const Target& to,
                                      float* scratch) {
  MultiplyBlock<WideFloats>(a, b, to, scratch);
}

at::Tensor WithAUnitStep(const at::Tensor& x) {
  return x.stride(0) == 1 || x.stride(1) == 1 ? x : x.clone(at::MemoryFormat::Contiguous);
}

Matrix MatrixOf(const at::Tensor& x) {
  return {x.const_data_ptr<float>(), x.size(0), x.size(1), x.stride(0), x.stride(1)};
}

}  // namespace

at::Tensor CpuMatmul(const at::Tensor& a, const at::Tensor& b, const at::Tensor& bias) {
  const at::Tensor kept_a = WithAUnitStep(a), kept_b = WithAUnitStep(b),
                   offsets = bias.defined() ? bias.contiguous() : bias;
  const Matrix left = MatrixOf(kept_a), right = MatrixOf(kept_b);
  at::Tensor result = at::empty({left.rows, right.columns}, a.options());
  const Target target{result.data_ptr<float>(), right.columns,
                      bias.defined() ? offsets.const_data_ptr<float>() : nullptr, 0};

  // Each task packs its own block of `b`, so rows are divided only to give threads equal shares.
  constexpr int64_t kWidest = 2 * sizeof(WideFloats) / sizeof(float);
  const int64_t threads = at::get_num_threads();
  const int64_t across = Pieces(right.columns, kMostColumns),
                down = threads / std::gcd(threads, across);
  const int64_t columns = Pieces(right.columns, across * kWidest) * kWidest,
                rows = Pieces(left.rows, down * kTileRows) * kTileRows;
  const at::Tensor scratch =
      at::empty({threads, (kMostColumns + kSlabRows) * kMostDepth}, a.options());
  float* const first_scratch = scratch.data_ptr<float>();
  const auto multiply = HasAvx512() ? MultiplyWithAvx512 : MultiplyWithAvx2;
  at::parallel_for(0, across * down, 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t row = task / across * rows, column = task % across * columns;
      if (row >= left.rows) return;
      multiply(left.Part(row, rows, 0, left.columns), right.Part(0, right.rows, column, columns),
               target.At(row, column), first_scratch + at::get_thread_num() * scratch.size(1));
    }
  });
  return result;
}

}  // namespace vtrain::kernels
