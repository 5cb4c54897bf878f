#include "worker/engine/buffer_updates.h"

#include <vector>

namespace vtrain::engine {

void BufferUpdates::Add(int64_t micro_batch, const std::map<std::string, Loss::Buffer>& left) {
  for (const auto& [name, update] : left) {
    const at::Tensor value = update.value.detach().flatten();
    // In doubles, the mean of equal floats is that float.
    const at::ScalarType type = value.is_floating_point() ? at::kDouble : at::kLong;
    Loss::Buffer& sum = sums_[name];
    if (sum.buffer == nullptr) sum = {update.buffer, at::zeros_like(value, type)};
    if (type == at::kDouble || micro_batch == 0) sum.value.add_(value);
  }
}

void BufferUpdates::SumOverRanks(const parallel::Group& group) {
  for (const at::ScalarType type : {at::kDouble, at::kLong}) {
    std::vector<at::Tensor> pieces;
    for (const auto& [name, sum] : sums_) {
      if (sum.value.scalar_type() == type) pieces.push_back(sum.value);
    }
    if (pieces.empty()) continue;
    const at::Tensor flat = at::cat(pieces);
    group.Sum(flat);
    int64_t offset = 0;
    for (auto& [name, sum] : sums_) {
      if (sum.value.scalar_type() != type) continue;
      sum.value = flat.narrow(0, offset, sum.value.numel());
      offset += sum.value.numel();
    }
  }
}

void BufferUpdates::Apply(int64_t micro_batches) const {
  for (const auto& [name, sum] : sums_) {
    sum.buffer->value.view(-1).copy_(sum.value.is_floating_point() ? sum.value / micro_batches
                                                                   : sum.value);
  }
}

}  // namespace vtrain::engine
