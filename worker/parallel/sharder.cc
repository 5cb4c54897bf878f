#include "worker/parallel/sharder.h"

#include <algorithm>
#include <functional>
#include <memory>
#include <ranges>
#include <utility>

#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

namespace vtrain::parallel {
namespace {

// 25 MB, as in PyTorch's DDP. Small models get a few buckets all the same, to have some overlap.
constexpr int64_t kBucketValues = 25 << 18;
constexpr int64_t kMinBuckets = 4;

class GradientReadyHook final : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit GradientReadyHook(std::function<void()> call) : call_(std::move(call)) {}
  void operator()(const at::Tensor& /*parameter*/) override { call_(); }

 private:
  std::function<void()> call_;
};

}  // namespace

const FlatParameters& Sharder::Place(nn::Module& module) {
  const FlatParameters& flat = modules_.emplace_back(module, group_.device());
  const std::vector<FlatParameters::Slot>& slots = flat.slots();
  const int64_t full = std::min(kBucketValues, flat.values().numel() / kMinBuckets);
  size_t first = 0;
  for (size_t end = 1; end <= slots.size(); ++end) {
    if (end < slots.size()) {
      const nn::Block* block = slots[end].named.block;
      const bool inside_block = block != nullptr && block == slots[end - 1].named.block;
      if (inside_block || slots[end].offset - slots[first].offset < full) continue;
    }
    AddBucket(flat, std::exchange(first, end), end);
  }
  return flat;
}

void Sharder::AddBucket(const FlatParameters& flat, size_t first_slot, size_t end_slot) {
  const std::vector<FlatParameters::Slot>& slots = flat.slots();
  const int64_t end = end_slot < slots.size() ? slots[end_slot].offset : flat.values().numel();
  Bucket& bucket =
      buckets_.emplace_back(Bucket{&flat, flat.gradients().slice(0, slots[first_slot].offset, end),
                                   static_cast<int64_t>(end_slot - first_slot)});
  for (size_t i = first_slot; i < end_slot; ++i) {
    torch::autograd::impl::set_post_acc_grad_hooks(
        slots[i].named.parameter->value, std::make_unique<GradientReadyHook>([this, &bucket] {
          --bucket.awaited;
          SendCompleteBuckets();
        }));
  }
}

void Sharder::Backward(const at::Tensor& loss, const std::vector<Target>& targets) {
  std::vector<at::Tensor> inputs;
  for (const auto& [flat, reduce] : targets) {
    for (const FlatParameters::Slot& slot : flat->slots()) {
      inputs.push_back(slot.named.parameter->value);
    }
    // Backward reaches the last parameters first.
    for (Bucket& bucket : buckets_ | std::views::reverse) {
      if (!reduce || bucket.owner != flat) continue;
      bucket.awaited = bucket.parameters;
      unsent_.push_back(&bucket);
    }
  }
  // Autograd would otherwise run a GPU's backward, and so these collectives, on its own thread.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  torch::autograd::backward({loss}, {}, /*retain_graph=*/false, /*create_graph=*/false, inputs);
  // What is still awaited went unused, and its gradient is zero.
  for (Bucket* bucket : unsent_) bucket->awaited = 0;
  SendCompleteBuckets();
}

void Sharder::SendCompleteBuckets() {
  for (; !unsent_.empty() && unsent_.front()->awaited == 0; unsent_.pop_front()) {
    in_flight_.push_back(group_.StartSum(unsent_.front()->gradients));
  }
}

void Sharder::FinishReduction() {
  for (const auto& work : std::exchange(in_flight_, {})) work->wait();
}

at::Tensor Sharder::OwnedGradients(const FlatParameters& parameters) const {
  const int64_t size = parameters.gradients().numel();
  return parameters.gradients().slice(0, size * group_.rank() / group_.size(),
                                      size * (group_.rank() + 1) / group_.size());
}

}  // namespace vtrain::parallel
