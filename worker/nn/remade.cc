#include "worker/nn/remade.h"

#include <memory>
#include <utility>

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/function_hook.h>

namespace vtrain::nn {
namespace {

using torch::autograd::variable_list;

// Gives memory back to the tensors that autograd has saved. Unlike a tensor's hook, it runs after
// the sharder's, which gathers the parameters that `make` reads.
class Refill final : public torch::autograd::FunctionPreHook {
 public:
  Refill(const c10::Storage& storage, std::function<at::Tensor()> make)
      : storage_(storage.getWeakStorageImpl()), make_(std::move(make)) {}

  variable_list operator()(const variable_list& gradients) override {
    const std::function<at::Tensor()> make = std::exchange(make_, nullptr);
    // A layer that needs no gradient of its weight may have saved nothing.
    if (const auto storage = storage_.lock(); storage && make) {
      const at::NoGradGuard no_grad;
      const c10::Storage made = make().storage();
      storage->set_nbytes(made.nbytes());
      storage->set_data_ptr_noswap(std::move(made.mutable_data_ptr()));
    }
    return gradients;
  }

 private:
  c10::weak_intrusive_ptr<c10::StorageImpl> storage_;
  std::function<at::Tensor()> make_;
};

}  // namespace

at::Tensor UseAndRemake(std::function<at::Tensor()> make,
                        const std::function<at::Tensor(const at::Tensor&)>& use) {
  const at::Tensor made = make();
  at::Tensor result = use(made);
  const auto& node = result.grad_fn();
  if (node == nullptr) return result;
  const c10::Storage& storage = made.storage();
  node->add_pre_hook(std::make_unique<Refill>(storage, std::move(make)));
  storage.set_data_ptr_noswap(storage.allocator()->allocate(0));
  storage.set_nbytes(0);
  return result;
}

}  // namespace vtrain::nn
