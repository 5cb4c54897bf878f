// A fused kernel is written once, for a *team* that works along a row: a CPU's vector unit, or a
// GPU's warp. A team has
//   Value                     floats, one for each lane that the caller holds
//   Each(width, body)         calls body(Lanes) across a row, equally often in every lane
//   Load, Store               of a row's start and Lanes
//   Within(value, lanes)      zero in the lanes beyond the row
//   Sum(value)                over the whole team
//   SwapPairs(value)          exchanges each even lane with the next
//   BySign(x, a, b)           a where x is negative, and b elsewhere
//   Exp, Sqrt
//   kRowsAtOnce               how many rows' statistics it has room for
#pragma once

#include <cmath>
#include <cstdint>

namespace vtrain::kernels::fused {

#ifdef __CUDACC__
#define VT_SHARED __host__ __device__ __forceinline__
#define VT_SHARED_LAMBDA
#define VT_NOT_UNROLLED _Pragma("unroll 1")
#else
#define VT_SHARED [[gnu::always_inline]] inline
#define VT_SHARED_LAMBDA __attribute__((always_inline))
#define VT_NOT_UNROLLED
// Vectors never cross a real call, so their calling convention does not matter.
#pragma GCC diagnostic ignored "-Wpsabi"
#endif

// Activations, in the type that the team knows. Parameters and statistics are plain floats.
struct In {
  const void* data;
};
struct Out {
  void* data;
};

// The columns that a caller of `Each` has in hand. Lanes from `count` on load zero, and store
// nothing.
struct Lanes {
  int64_t first;
  int count;
};

// The rows that one team takes. They lie within one group, such as a clip.
struct Rows {
  int64_t group, first, end;
};

// Divides [groups * group_rows, width] among teams. It depends on the shape alone, and so does the
// order of every sum.
struct Tiling {
  int64_t groups, group_rows, width, team_rows;

  VT_SHARED int64_t group_teams() const { return (group_rows + team_rows - 1) / team_rows; }
  VT_SHARED int64_t teams() const { return groups * group_teams(); }
  VT_SHARED Rows Of(int64_t team) const {
    const int64_t group = team / group_teams(), first = team % group_teams() * team_rows;
    const int64_t end = first + team_rows < group_rows ? first + team_rows : group_rows;
    return {group, group * group_rows + first, group * group_rows + end};
  }
};

}  // namespace vtrain::kernels::fused
