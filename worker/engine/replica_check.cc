#include "worker/engine/replica_check.h"

#include <algorithm>
#include <numeric>
#include <type_traits>
#include <vector>

#include "common/status.h"

namespace vtrain::engine {
namespace {

template <typename Bits>
void AddBitsAs(const at::Tensor& flat, const at::Tensor& sum) {
  if (flat.is_cpu()) {
    // ATen would first copy the values to 64 bits, and every save waits for this.
    const auto* bits = static_cast<const std::make_unsigned_t<Bits>*>(flat.const_data_ptr());
    sum.add_(std::accumulate(bits, bits + flat.numel(), int64_t{0}));
    return;
  }
  for (const at::Tensor& piece : flat.split(1 << 22)) {
    sum.add_(piece.view(c10::CppTypeToScalarType<Bits>::value).sum());
  }
}

// Integer sums are exact in any order, and any one changed bit changes them.
void AddBits(const at::Tensor& flat, const at::Tensor& sum) {
  if (flat.numel() == 0) return;
  flat.element_size() == 2 ? AddBitsAs<int16_t>(flat, sum) : AddBitsAs<int32_t>(flat, sum);
}

// Ranks first, first + stride, ... should have equal checksums.
absl::Status Compare(const at::Tensor& checksums, int first, int stride) {
  std::vector<int64_t> values;
  for (int64_t rank = first; rank < checksums.numel(); rank += stride) {
    values.push_back(checksums[rank].item<int64_t>());
  }
  const auto votes = [&](int64_t value) { return std::ranges::count(values, value); };
  const auto usual = std::ranges::max_element(values, {}, votes);
  const auto odd = std::ranges::find_if(values, [&](int64_t value) { return value != *usual; });
  if (odd == values.end()) return absl::OkStatus();
  return Damaged("the weights of worker ", first + stride * (odd - values.begin()),
                 " differ from those of worker ", first + stride * (usual - values.begin()),
                 ", which points to faulty memory or a faulty link");
}

}  // namespace

absl::Status CheckReplicas(Stepper& stepper, const parallel::Group& group) {
  const at::Tensor sums = at::zeros({2, group.size()}, at::device(group.device()).dtype(at::kLong));
  stepper.sharder().Begin();
  stepper.sharder().End();
  for (const PartState& part : stepper.parts()) {
    AddBits(part.module().master(), sums[0][group.rank()]);
    for (const parallel::Unit& unit : part.module().units()) {
      AddBits(unit.fixed().share(), sums[unit.resident() ? 1 : 0][group.rank()]);
      const at::Tensor& whole = unit.learned().whole();
      // Unsharded fp32 parameters are the master weights, which are summed already.
      if (!unit.resident() || whole.is_same(unit.learned().share())) continue;
      AddBits(whole, sums[1][group.rank()]);
    }
  }
  group.Sum(sums);
  const at::Tensor all = sums.cpu();
  const int shards = stepper.sharder().mesh().options.shard_ranks;
  for (int shard = 0; shard < shards; ++shard) VT_RETURN_IF_ERROR(Compare(all[0], shard, shards));
  return Compare(all[1], 0, 1);
}

}  // namespace vtrain::engine
