#include "worker/parallel/unit.h"

#include <functional>
#include <memory>
#include <utility>

#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

namespace vtrain::parallel {
namespace {

std::vector<nn::NamedParameter> Those(std::vector<nn::NamedParameter> parameters, bool fixed) {
  std::erase_if(parameters, [&](const auto& named) { return named.parameter->fixed != fixed; });
  return parameters;
}

// Takes each gradient away from autograd as it arrives.
class GradientSink final : public torch::autograd::PostAccumulateGradHook {
 public:
  explicit GradientSink(std::function<void(const at::Tensor&)> take) : take_(std::move(take)) {}
  void operator()(const at::Tensor& parameter) override {
    const at::Tensor gradient = std::exchange(parameter.mutable_grad(), {});
    if (gradient.defined()) take_(gradient);
  }

 private:
  std::function<void(const at::Tensor&)> take_;
};

bool Wait(c10::intrusive_ptr<c10d::Work>& work) {
  if (!work) return false;
  std::exchange(work, {})->wait();
  return true;
}

}  // namespace

Mesh::Mesh(const Group& all, const ShardingOptions& sharding) : options(sharding) {
  TORCH_CHECK(all.size() % options.shard_ranks == 0, "the shards do not divide the group");
  if (options.shard_ranks > 1) shards = all.Neighbours(options.shard_ranks);
  if (options.shard_ranks < all.size() || !shards) replicas = all.Counterparts(options.shard_ranks);
  if (!shards) options.shard_gradients = options.shard_parameters = false;
}

Unit::Unit(const std::vector<nn::NamedParameter>& parameters, const Mesh& mesh, bool resident)
    : mesh_(mesh),
      learned_(Those(parameters, /*fixed=*/false), mesh.shards ? &*mesh.shards : nullptr, resident),
      fixed_(Those(parameters, /*fixed=*/true), mesh.shards && !resident ? &*mesh.shards : nullptr,
             resident),
      resident_(resident) {
  for (const auto& slot : learned_.slots()) trained_ |= !slot.named.parameter->frozen;
}

void Unit::Bind(at::Tensor master, at::Tensor gradient, at::Tensor fixed) {
  learned_.Bind(std::move(master), mesh_.options.compute_type);
  fixed_.Bind(std::move(fixed), mesh_.options.compute_type);
  gradient_ = std::move(gradient);
  for (const FlatParameters::Slot& slot : learned_.slots()) {
    if (slot.named.parameter->frozen) continue;
    torch::autograd::impl::set_post_acc_grad_hooks(
        slot.named.parameter->value.requires_grad_(),
        std::make_unique<GradientSink>(
            [this, &slot](const at::Tensor& grad) { slot.In(WholeGradient()).add_(grad); }));
  }
}

void Unit::StartGather() {
  learned_.StartGather();
  fixed_.StartGather();
}

void Unit::FinishGather() {
  learned_.FinishGather();
  fixed_.FinishGather();
}

void Unit::Release() {
  learned_.Release();
  fixed_.Release();
}

const at::Tensor& Unit::WholeGradient() {
  if (!mesh_.shards) return gradient_;
  if (!whole_gradient_.defined())
    whole_gradient_ = at::zeros({learned_.whole().numel()}, gradient_.options());
  return whole_gradient_;
}

void Unit::StartReduce(bool last) {
  last_ = last;
  reducing_ = WholeGradient().to(mesh_.options.reduce_type);
  whole_gradient_.reset();
  reduce_ =
      mesh_.shards ? mesh_.shards->StartSumOfShare(reducing_) : mesh_.replicas->StartSum(reducing_);
}

void Unit::FinishReduce() {
  if (!Wait(reduce_)) return;
  const at::Tensor reduced = std::exchange(reducing_, {});
  if (!mesh_.shards) {
    if (!reduced.is_same(gradient_)) gradient_.copy_(reduced);
    return;
  }
  gradient_.add_(reduced.narrow(0, learned_.share_begin(), learned_.share_size()));
  if (!last_ || !mesh_.replicas) return;
  reducing_ = gradient_.to(mesh_.options.reduce_type);
  replica_sum_ = mesh_.replicas->StartSum(reducing_);
}

void Unit::FinishReplicaSum() {
  if (Wait(replica_sum_)) gradient_.copy_(std::exchange(reducing_, {}));
}

}  // namespace vtrain::parallel
