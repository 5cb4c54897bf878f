#include "worker/parallel/recompute.h"

#include <mutex>
#include <utility>

#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace vtrain::parallel {
namespace {

using nn::Tensors;
using torch::autograd::AutogradContext;

// Returns the default generator's state, and replaces it if another is given.
at::Tensor ExchangeRandomState(at::Device device, const at::Tensor& state = {}) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  at::Tensor before = generator.get_state();
  if (state.defined()) generator.set_state(state);
  return before;
}

struct Replay final : torch::CustomClassHolder {
  nn::Block::Function run;
  Tensors parameters;
  at::Tensor random_state;
};

// The parameters are arguments too, so that it is differentiated when no input needs a gradient.
struct RecomputeFunction : torch::autograd::Function<RecomputeFunction> {
  static Tensors forward(AutogradContext* context, at::TensorList arguments,
                         const c10::intrusive_ptr<Replay>& replay) {
    const Tensors inputs = arguments.slice(0, arguments.size() - replay->parameters.size()).vec();
    replay->random_state = ExchangeRandomState(inputs.front().device());
    context->save_for_backward(inputs);
    // Zeros for an output that the loss does not use would turn an infinite derivative into NaN.
    context->set_materialize_grads(false);
    context->saved_data["replay"] = c10::IValue::make_capsule(replay);
    return replay->run(inputs);
  }

  static Tensors backward(AutogradContext* context, const Tensors& gradients) {
    const auto replay =
        c10::static_intrusive_pointer_cast<Replay>(context->saved_data["replay"].toCapsule());
    Tensors arguments = context->get_saved_variables();
    for (size_t i = 0; i < arguments.size(); ++i) {
      arguments[i] = arguments[i].detach().requires_grad_(context->needs_input_grad(i));
    }
    const at::AutoGradMode recording(true);
    const at::Device device = arguments.front().device();
    const at::Tensor present_state = ExchangeRandomState(device, replay->random_state);
    const Tensors outputs = replay->run(arguments);
    ExchangeRandomState(device, present_state);

    arguments.insert(arguments.end(), replay->parameters.begin(), replay->parameters.end());
    Tensors roots, root_gradients, wanted;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].requires_grad() || !gradients[i].defined()) continue;
      roots.push_back(outputs[i]);
      root_gradients.push_back(gradients[i]);
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (context->needs_input_grad(i)) wanted.push_back(arguments[i]);
    }
    Tensors result(arguments.size() + 1);
    if (roots.empty()) return result;
    const Tensors found =
        torch::autograd::grad(roots, wanted, root_gradients, /*retain_graph=*/false,
                              /*create_graph=*/false, /*allow_unused=*/true);
    for (size_t i = 0, next = 0; i < arguments.size(); ++i) {
      if (context->needs_input_grad(i)) result[i] = found[next++];
    }
    return result;
  }
};

}  // namespace

void Recompute(nn::Block& block) {
  block.Wrap([parameters = block.Parameters()](const auto& inner, const Tensors& inputs) {
    if (!at::GradMode::is_enabled()) return inner(inputs);
    const auto replay = c10::make_intrusive<Replay>();
    replay->run = [&inner](const Tensors& again) { return inner(again); };
    Tensors arguments = inputs;
    for (const nn::NamedParameter& named : parameters) {
      replay->parameters.push_back(named.parameter->value);
      arguments.push_back(named.parameter->value);
    }
    return RecomputeFunction::apply(at::TensorList(arguments), replay);
  });
}

}  // namespace vtrain::parallel
