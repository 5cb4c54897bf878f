#include "worker/kernels/norms.h"

#include <optional>

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

#include "worker/kernels/fused/launch.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

using fused::DataOf, fused::FloatsOf;
using torch::autograd::AutogradContext, torch::autograd::variable_list;
using Pass = fused::GroupNormOp::Pass;

template <typename Options>
struct Kept final : torch::CustomClassHolder {
  explicit Kept(Options given) : options(std::move(given)) {}
  static void In(AutogradContext& context, const Options& options) {
    context.saved_data["options"] = c10::IValue::make_capsule(c10::make_intrusive<Kept>(options));
  }
  static Options From(AutogradContext& context) {
    return c10::static_intrusive_pointer_cast<Kept>(context.saved_data["options"].toCapsule())
        ->options;
  }
  Options options;
};

// Saved tensors stay as they came, since a sharded parameter's memory comes and goes.
at::Tensor Floats(const at::Tensor& x) { return x.defined() ? x.to(at::kFloat).contiguous() : x; }

// Forward, or with `grad` backward. Gives the result and, if `with_sums`, [groups, 2, C].
variable_list RunRowNorm(const variable_list& inputs, const RowNormOptions& options,
                         const at::Tensor& grad, bool with_sums) {
  const at::Tensor &x = inputs[0], weight = Floats(inputs[1]), bias = Floats(inputs[2]);
  const int64_t width = x.size(-1), groups = weight.numel() / width;
  const fused::Tiling tiling =
      fused::TilingOf(groups, x.numel() / width / groups, width, x.device(), with_sums);
  const at::Tensor result = at::empty_like(x);
  const at::Tensor sums =
      with_sums ? at::empty({groups, tiling.group_teams(), 2, width}, weight.options())
                : at::Tensor();
  const bool turns = options.cos.defined();
  fused::Run(fused::RowNormOp{tiling,
                              options.centred,
                              options.silu,
                              static_cast<float>(options.epsilon),
                              static_cast<float>(options.least_variance),
                              {DataOf(x)},
                              {DataOf(grad)},
                              FloatsOf(weight),
                              FloatsOf(bias),
                              FloatsOf(options.cos),
                              FloatsOf(options.signed_sin),
                              turns ? options.cos.size(0) : 1,
                              turns ? options.cos.size(1) : width,
                              {DataOf(result)},
                              FloatsOf(sums)},
             x);
  return {result, with_sums ? sums.sum(1) : sums};
}

struct RowNormFunction : torch::autograd::Function<RowNormFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const std::optional<at::Tensor>& bias, const RowNormOptions& options) {
    const variable_list inputs{x, weight, bias.value_or(at::Tensor())};
    context->save_for_backward(inputs);
    Kept<RowNormOptions>::In(*context, options);
    return RunRowNorm(inputs, options, {}, false).front();
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    fused::RefuseSecondDerivative("RowNorm");
    const variable_list inputs = context->get_saved_variables();
    const bool has_bias = inputs[2].defined();
    const bool trained = context->needs_input_grad(1) || (has_bias && context->needs_input_grad(2));
    const variable_list found =
        RunRowNorm(inputs, Kept<RowNormOptions>::From(*context), grads[0].contiguous(), trained);
    const auto of = [&](int64_t i) { return found[1].select(1, i).reshape(inputs[1].sizes()); };
    return {
        found[0], trained ? of(0) : at::Tensor(), trained && has_bias ? of(1) : at::Tensor(), {}};
  }
};

at::Tensor FusedRowNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                        const RowNormOptions& options) {
  return RowNormFunction::apply(fused::AsStored(x).contiguous(), weight,
                                bias.defined() ? std::optional(bias) : std::nullopt, options)
      .to(x.scalar_type());
}

// With every option at once, on heads that fill a warp once and then in part.
fused::Check RowNormCheck() {
  const auto with = [](auto norm) {
    return [norm](const variable_list& t) {
      const at::Tensor angles =
          at::arange(21 * 132, t[0].options().dtype(at::kFloat)).view({21, 132});
      return norm(t[0], t[1], t[2], {true, 1e-6, 0, true, angles.cos(), angles.sin()});
    };
  };
  return {{{2, 21, 264}, {2, 1, 264}, {2, 1, 264}}, with(FusedRowNorm), with(reference::RowNorm)};
}

class GroupPasses {
 public:
  GroupPasses(const variable_list& inputs, const GroupNormOptions& options)
      : x_(inputs[0]),
        weight_(Floats(inputs[1])),
        bias_(Floats(inputs[2])),
        options_(options),
        op_{.tiling = fused::TilingOf(x_.size(0), x_.size(1), x_.size(2), x_.device(),
                                      /*with_sums=*/true),
            .silu = options.silu,
            .x = {DataOf(x_)},
            .weight = FloatsOf(weight_),
            .bias = FloatsOf(bias_)} {}

  // [samples, 2, C] for a pass that sums, and otherwise like x.
  at::Tensor Run(Pass pass, const at::Tensor& statistics = {}, const at::Tensor& grad = {},
                 const at::Tensor& removed = {}) const {
    const bool sums = pass == Pass::kMoments || pass == Pass::kGradientSums;
    const at::Tensor result =
        sums ? at::empty({x_.size(0), op_.tiling.group_teams(), 2, x_.size(2)}, weight_.options())
             : at::empty_like(x_);
    fused::GroupNormOp op = op_;
    op.pass = pass;
    op.grad = {DataOf(grad)};
    op.statistics = FloatsOf(statistics);
    op.removed = FloatsOf(removed);
    op.result = {DataOf(result)};
    op.sums = sums ? FloatsOf(result) : nullptr;
    fused::Run(op, x_);
    return sums ? result.sum(1) : result;
  }

  at::Tensor Totals(const at::Tensor& sums, bool of_gradient) const {
    const at::Tensor result = at::empty_like(sums);
    fused::Run(fused::GroupTotalsOp{{x_.size(0), options_.groups, x_.size(2) / options_.groups, 1},
                                    x_.size(1),
                                    static_cast<float>(options_.epsilon),
                                    op_.x,
                                    of_gradient ? op_.weight : nullptr,
                                    FloatsOf(sums),
                                    FloatsOf(result)},
               x_);
    return result;
  }

 private:
  at::Tensor x_, weight_, bias_;
  GroupNormOptions options_;
  fused::GroupNormOp op_;
};

struct GroupNormFunction : torch::autograd::Function<GroupNormFunction> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& weight,
                            const at::Tensor& bias, const GroupNormOptions& options) {
    const GroupPasses passes({x, weight, bias}, options);
    const at::Tensor statistics = passes.Totals(passes.Run(Pass::kMoments), /*of_gradient=*/false);
    context->save_for_backward({x, weight, bias, statistics});
    Kept<GroupNormOptions>::In(*context, options);
    return passes.Run(Pass::kForward, statistics);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    fused::RefuseSecondDerivative("GroupNorm");
    const variable_list saved = context->get_saved_variables();
    const GroupPasses passes(saved, Kept<GroupNormOptions>::From(*context));
    const at::Tensor grad = grads[0].contiguous();
    const at::Tensor sums = passes.Run(Pass::kGradientSums, saved[3], grad), of_all = sums.sum(0);
    return {passes.Run(Pass::kBackward, saved[3], grad, passes.Totals(sums, /*of_gradient=*/true)),
            of_all[1],
            of_all[0],
            {}};
  }
};

at::Tensor FusedGroupNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                          const GroupNormOptions& options) {
  return GroupNormFunction::apply(fused::AsStored(x).contiguous(), weight, bias, options)
      .to(x.scalar_type());
}

fused::Check GroupNormCheck() {
  const auto with = [](auto norm) {
    return [norm](const variable_list& t) { return norm(t[0], t[1], t[2], {2, 1e-6, true}); };
  };
  return {{{2, 21, 264}, {264}, {264}}, with(FusedGroupNorm), with(reference::GroupNorm)};
}

}  // namespace

at::Tensor RowNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                   const RowNormOptions& options) {
  const bool for_each_clip =
      x.dim() == 3 && weight.sizes() == at::IntArrayRef{x.size(0), 1, x.size(2)};
  TORCH_CHECK((for_each_clip || weight.sizes() == at::IntArrayRef(x.size(-1))) &&
                  (!bias.defined() || bias.is_same_size(weight)),
              "RowNorm: input ", x.sizes(), " does not fit weight ", weight.sizes());
  const at::Tensor& cos = options.cos;
  TORCH_CHECK(!cos.defined() ||
                  (cos.size(0) == x.size(-2) && x.size(-1) % cos.size(1) == 0 &&
                   cos.size(1) % 2 == 0 && cos.is_contiguous() &&
                   options.signed_sin.is_contiguous() && options.signed_sin.is_same_size(cos)),
              "RowNorm: input ", x.sizes(), " does not fit its rotation");
  return (fused::Serves(x, "RowNorm", RowNormCheck) ? FusedRowNorm : reference::RowNorm)(
      x, weight, bias, options);
}

at::Tensor GroupNorm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias,
                     const GroupNormOptions& options) {
  TORCH_CHECK(x.dim() == 3 && weight.numel() == x.size(2) && bias.is_same_size(weight) &&
                  x.size(2) % options.groups == 0,
              "GroupNorm: input ", x.sizes(), " does not fit weight ", weight.sizes(), " and ",
              options.groups, " groups");
  return (fused::Serves(x, "GroupNorm", GroupNormCheck) ? FusedGroupNorm : reference::GroupNorm)(
      x, weight, bias, options);
}

}  // namespace vtrain::kernels
