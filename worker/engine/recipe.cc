#include "worker/engine/recipe.h"

namespace vtrain::engine {

at::Tensor LossInputs::NoiseLike(const at::Tensor& like, std::string_view purpose) const {
  at::Generator generator = at::globalContext().defaultGenerator(like.device()).clone();
  generator.set_current_seed(key.With(purpose).value());
  return at::randn(like.sizes(), generator, like.options());
}

}  // namespace vtrain::engine
