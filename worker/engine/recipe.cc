#include "worker/engine/recipe.h"

#include "common/status.h"

namespace vtrain::engine {
namespace {

at::Generator GeneratorOf(at::Device device, RandomKey key) {
  at::Generator generator = at::globalContext().defaultGenerator(device).clone();
  generator.set_current_seed(key.value());
  return generator;
}

}  // namespace

at::ScalarType ComputeType(v1::Precision precision) {
  if (precision == v1::PRECISION_BF16) return at::kBFloat16;
  return precision == v1::PRECISION_FP16 ? at::kHalf : at::kFloat;
}

checkpoint::NamedShapes ShapesOf(nn::Module& module) {
  checkpoint::NamedShapes shapes;
  for (const auto& named : module.Parameters()) shapes[named.name] = named.parameter->shape;
  return shapes;
}

checkpoint::NamedShapes Part::Shapes() const {
  checkpoint::NamedShapes shapes;
  for (const auto& named : module->Parameters()) {
    if (!named.parameter->fixed) shapes[named.name] = named.parameter->shape;
  }
  if (buffers == nullptr) return shapes;
  for (const auto& [buffer_name, buffer] : *buffers) shapes[buffer_name] = buffer.shape;
  return shapes;
}

at::Tensor Noise(at::IntArrayRef shape, RandomKey key, const at::TensorOptions& options) {
  return at::randn(shape, GeneratorOf(options.device(), key), options);
}

at::Tensor LossInputs::NoiseLike(const at::Tensor& like, std::string_view purpose) const {
  return Noise(like.sizes(), key.With(purpose), like.options());
}

at::Tensor LossInputs::UniformLike(const at::Tensor& like, std::string_view purpose) const {
  return at::rand(like.sizes(), GeneratorOf(like.device(), key.With(purpose)), like.options());
}

absl::Status LoadFrozenModels(Recipe& recipe, at::Device device,
                              const Recipe::Cancelled& cancelled) {
  for (const FrozenModel& model : recipe.FrozenModels()) {
    VT_RETURN_IF_ERROR(model.Load(device, cancelled));
  }
  return absl::OkStatus();
}

int64_t CountParameters(Recipe& recipe) {
  int64_t count = 0;
  for (const Part& part : recipe.Parts()) {
    for (const nn::NamedParameter& named : part.module->Parameters()) {
      if (!named.parameter->fixed) count += named.parameter->size();
    }
  }
  return count;
}

}  // namespace vtrain::engine
