#include "worker/kernels/pointwise.h"

#include <optional>

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "worker/kernels/fused/launch.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

using fused::DataOf, fused::FloatsOf;
using torch::autograd::AutogradContext, torch::autograd::variable_list;

// The half of a wider tensor needs no copy.
at::Tensor AsRows(const at::Tensor& x) {
  if (!x.defined()) return x;
  const at::Tensor rows = x.reshape({-1, x.size(-1)});
  return rows.stride(1) == 1 ? rows : rows.contiguous();
}

variable_list RunActivate(const at::Tensor& x, const at::Tensor& factor, Activation kind,
                          const at::Tensor& grad) {
  const at::Tensor rows = AsRows(x), factors = AsRows(factor);
  const at::Tensor result = at::empty(x.sizes(), x.options());
  const at::Tensor of_factor =
      grad.defined() && factor.defined() ? at::empty_like(result) : at::Tensor();
  fused::Run(fused::ActivateOp{fused::TilingOf(1, rows.size(0), rows.size(1), x.device()),
                               kind,
                               {DataOf(rows)},
                               {DataOf(factors)},
                               {DataOf(grad)},
                               rows.stride(0),
                               factor.defined() ? factors.stride(0) : 0,
                               {DataOf(result)},
                               {DataOf(of_factor)}},
             x);
  return {result, of_factor, {}};
}

struct ActivateFunction : torch::autograd::Function<ActivateFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x,
                            const std::optional<at::Tensor>& factor, Activation kind) {
    context->save_for_backward({x, factor.value_or(at::Tensor())});
    context->saved_data["kind"] = static_cast<int64_t>(kind);
    return RunActivate(x, factor.value_or(at::Tensor()), kind, {}).front();
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    fused::RefuseSecondDerivative("Activate");
    const variable_list saved = context->get_saved_variables();
    return RunActivate(saved[0], saved[1],
                       static_cast<Activation>(context->saved_data["kind"].toInt()),
                       grads[0].contiguous());
  }
};

at::Tensor FusedActivate(const at::Tensor& x, Activation kind, const at::Tensor& factor) {
  const auto times = factor.defined() ? std::optional(fused::AsStored(factor)) : std::nullopt;
  return ActivateFunction::apply(fused::AsStored(x), times, kind).to(x.scalar_type());
}

fused::Check ActivateCheck() {
  const auto with = [](auto activate) {
    return [activate](const variable_list& t) {
      return at::cat({activate(t[0], Activation::kSilu, t[1]),
                      activate(t[0], Activation::kGelu, t[1]),
                      activate(t[0], Activation::kTanhGelu, {})});
    };
  };
  return {{{21, 264}, {21, 264}}, with(FusedActivate), with(reference::Activate)};
}

variable_list RunAddGated(const at::Tensor& x, const at::Tensor& update, const at::Tensor& gate,
                          bool backward) {
  const fused::Tiling tiling =
      fused::TilingOf(x.size(0), x.size(1), x.size(2), x.device(), /*with_sums=*/backward);
  const at::Tensor gates = gate.to(at::kFloat).contiguous(), result = at::empty_like(x);
  const at::Tensor sums =
      backward ? at::empty({x.size(0), tiling.group_teams(), x.size(2)}, gates.options())
               : at::Tensor();
  fused::Run(
      fused::AddGatedOp{
          tiling, {DataOf(x)}, {DataOf(update)}, FloatsOf(gates), {DataOf(result)}, FloatsOf(sums)},
      x);
  return {result, backward ? sums.sum(1, /*keepdim=*/true) : sums};
}

struct AddGatedFunction : torch::autograd::Function<AddGatedFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& update,
                            const at::Tensor& gate) {
    // Only the gate's gradient needs the update, so a frozen gate lets it go.
    context->save_for_backward({gate.requires_grad() ? update : at::Tensor(), gate});
    return RunAddGated(x, update, gate, /*backward=*/false).front();
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    fused::RefuseSecondDerivative("AddGated");
    const variable_list saved = context->get_saved_variables();
    const at::Tensor grad = grads[0].contiguous();
    const variable_list found =
        RunAddGated(grad, saved[0].defined() ? saved[0] : grad, saved[1], /*backward=*/true);
    return {grad, found[0], saved[0].defined() ? found[1] : at::Tensor()};
  }
};

at::Tensor FusedAddGated(const at::Tensor& x, const at::Tensor& update, const at::Tensor& gate) {
  return AddGatedFunction::apply(fused::AsStored(x).contiguous(),
                                 fused::AsStored(update).contiguous(), gate)
      .to(x.scalar_type());
}

fused::Check AddGatedCheck() {
  const auto with = [](auto add) {
    return [add](const variable_list& t) { return add(t[0], t[1], t[2]); };
  };
  return {
      {{2, 21, 264}, {2, 21, 264}, {2, 1, 264}}, with(FusedAddGated), with(reference::AddGated)};
}

}  // namespace

at::Tensor Activate(const at::Tensor& x, Activation kind, const at::Tensor& factor) {
  TORCH_CHECK(
      !factor.defined() || (factor.is_same_size(x) && factor.options().type_equal(x.options())),
      "Activate: input ", x.sizes(), " does not fit its factor");
  return (fused::Serves(x, "Activate", ActivateCheck) ? FusedActivate : reference::Activate)(
      x, kind, factor);
}

at::Tensor AddGated(const at::Tensor& x, const at::Tensor& update, const at::Tensor& gate) {
  TORCH_CHECK(x.dim() == 3 && update.is_same_size(x) && update.options().type_equal(x.options()) &&
                  gate.sizes() == (at::IntArrayRef{x.size(0), 1, x.size(2)}),
              "AddGated: ", x.sizes(), ", ", update.sizes(), " and ", gate.sizes(), " do not fit");
  return (fused::Serves(x, "AddGated", AddGatedCheck) ? FusedAddGated : reference::AddGated)(
      x, update, gate);
}

}  // namespace vtrain::kernels
