#include "worker/engine/recipe.h"

namespace vtrain::engine {

at::ScalarType ComputeType(v1::Precision precision) {
  if (precision == v1::PRECISION_BF16) return at::kBFloat16;
  return precision == v1::PRECISION_FP16 ? at::kHalf : at::kFloat;
}

checkpoint::NamedShapes Part::Shapes() const {
  checkpoint::NamedShapes shapes;
  for (const auto& named : module->Parameters()) shapes[named.name] = named.parameter->shape;
  return shapes;
}

at::Tensor LossInputs::NoiseLike(const at::Tensor& like, std::string_view purpose) const {
  at::Generator generator = at::globalContext().defaultGenerator(like.device()).clone();
  generator.set_current_seed(key.With(purpose).value());
  return at::randn(like.sizes(), generator, like.options());
}

int64_t CountParameters(Recipe& recipe) {
  int64_t count = 0;
  for (const Part& part : recipe.Parts()) {
    for (const nn::NamedParameter& named : part.module->Parameters())
      count += named.parameter->size();
  }
  return count;
}

}  // namespace vtrain::engine
