#include "worker/kernels/repeat_edges.h"

#include <vector>

#include <torch/csrc/autograd/custom_function.h>

namespace vtrain::kernels {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Leaves out the padding of `first_axis` and of the axes after it.
at::Tensor Inner(at::Tensor padded, const Triple& before, const Triple& after, int first_axis) {
  for (int axis = first_axis; axis < 3; ++axis) {
    padded = padded.slice(axis + 1, before[axis], padded.size(axis + 1) - after[axis]);
  }
  return padded;
}

// Calls visit(padding, the edge that it repeats) for each padded end of an axis.
template <typename Visit>
void ForEachEnd(const at::Tensor& padded, const Triple& before, const Triple& after, int axis,
                const Visit& visit) {
  const at::Tensor x = Inner(padded, before, after, axis + 1);
  const int dim = axis + 1;
  const int64_t end = x.size(dim) - after[axis];
  if (before[axis] > 0) visit(x.narrow(dim, 0, before[axis]), x.narrow(dim, before[axis], 1));
  if (after[axis] > 0) visit(x.narrow(dim, end, after[axis]), x.narrow(dim, end - 1, 1));
}

struct RepeatEdgesFunction : torch::autograd::Function<RepeatEdgesFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const Triple& before,
                            const Triple& after) {
    context->saved_data["before"] = before;
    context->saved_data["after"] = after;
    std::vector<int64_t> shape = x.sizes().vec();
    for (int axis = 0; axis < 3; ++axis) shape[axis + 1] += before[axis] + after[axis];
    at::Tensor padded = at::empty(shape, x.options());
    Inner(padded, before, after, 0).copy_(x);
    for (int axis = 0; axis < 3; ++axis) {
      ForEachEnd(padded, before, after, axis,
                 [](const at::Tensor& padding, const at::Tensor& edge) { padding.copy_(edge); });
    }
    return padded;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const auto before = context->saved_data["before"].to<Triple>();
    const auto after = context->saved_data["after"].to<Triple>();
    const at::Tensor grad = grads[0].clone(at::MemoryFormat::Contiguous);
    for (int axis = 2; axis >= 0; --axis) {
      ForEachEnd(grad, before, after, axis, [&](const at::Tensor& padding, const at::Tensor& edge) {
        edge.add_(padding.sum(axis + 1, /*keepdim=*/true));
      });
    }
    return {Inner(grad, before, after, 0), {}, {}};
  }
};

}  // namespace

at::Tensor RepeatEdges(const at::Tensor& x, const Triple& before, const Triple& after) {
  if (before == Triple{} && after == Triple{}) return x;
  return RepeatEdgesFunction::apply(x, before, after);
}

}  // namespace vtrain::kernels
