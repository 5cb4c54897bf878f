#include "worker/parallel/unit.h"

#include <functional>
#include <memory>
#include <utility>

#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

namespace vtrain::parallel {
namespace {

// As cuDNN and cuBLAS want for their fastest kernels.
constexpr int64_t kAlignment = 64;

int64_t RoundUp(int64_t size, int64_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

at::Tensor View(const at::Tensor& flat, const Unit::Slot& slot) {
  const nn::Parameter& parameter = *slot.named.parameter;
  return flat.narrow(0, slot.offset, parameter.size()).view(parameter.shape);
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
    : mesh_(mesh), resident_(resident) {
  int64_t size = 0;
  for (const nn::NamedParameter& named : parameters) {
    slots_.push_back({named, size});
    size += RoundUp(named.parameter->size(), kAlignment);
    trained_ |= !named.parameter->frozen;
  }
  const int shards = mesh.options.shard_ranks;
  share_size_ = RoundUp(size, kAlignment * shards) / shards;
}

void Unit::Bind(at::Tensor master, at::Tensor gradient) {
  master_ = std::move(master);
  gradient_ = std::move(gradient);
  const at::ScalarType type = mesh_.options.compute_type;
  whole_ =
      !mesh_.shards && type == at::kFloat
          ? master_
          : at::empty({share_size_ * mesh_.options.shard_ranks}, master_.options().dtype(type));
  for (const Slot& slot : slots_) {
    // With a version counter of its own, since gathering again changes no value.
    at::Tensor& value = slot.named.parameter->value = View(whole_, slot).variable_data();
    if (slot.named.parameter->frozen) continue;
    torch::autograd::impl::set_post_acc_grad_hooks(
        value.requires_grad_(),
        std::make_unique<GradientSink>(
            [this, &slot](const at::Tensor& grad) { View(WholeGradient(), slot).add_(grad); }));
  }
  Release();
}

// Views that autograd has saved share the storage, so they lose and regain their memory with it.
void Unit::Allocate(size_t bytes) const {
  const c10::Storage& storage = whole_.storage();
  storage.set_data_ptr_noswap(storage.allocator()->allocate(bytes));
  storage.set_nbytes(bytes);
}

void Unit::StartGather() {
  if (std::exchange(gathered_, true) || whole_.is_same(master_)) return;
  if (!mesh_.shards) {
    whole_.copy_(master_);
    return;
  }
  if (!resident_) Allocate(whole_.nbytes());
  gather_source_ = master_.to(whole_.scalar_type());
  gather_ = mesh_.shards->StartGather(whole_, gather_source_);
}

void Unit::FinishGather() {
  if (Wait(gather_)) gather_source_.reset();
}

void Unit::Release() {
  FinishGather();
  if (resident_) return;
  Allocate(0);
  gathered_ = false;
}

void Unit::Invalidate() { gathered_ = false; }

const at::Tensor& Unit::WholeGradient() {
  if (!mesh_.shards) return gradient_;
  if (!whole_gradient_.defined())
    whole_gradient_ = at::zeros({whole_.numel()}, gradient_.options());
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
  gradient_.add_(reduced.narrow(0, mesh_.shard() * share_size_, share_size_));
  if (!last_ || !mesh_.replicas) return;
  reducing_ = gradient_.to(mesh_.options.reduce_type);
  replica_sum_ = mesh_.replicas->StartSum(reducing_);
}

void Unit::FinishReplicaSum() {
  if (Wait(replica_sum_)) gradient_.copy_(std::exchange(reducing_, {}));
}

}  // namespace vtrain::parallel
