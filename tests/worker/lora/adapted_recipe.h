#pragma once

#include <map>
#include <string>
#include <vector>

#include "tests/support/must.h"
#include "worker/engine/recipe.h"
#include "worker/lora/lora.h"
#include "worker/nn/block.h"
#include "worker/nn/layers.h"

namespace vtrain::test {

// Three residual blocks of linear layers, between two more.
class Perceptron final : public nn::Module {
 public:
  static constexpr int64_t kWidth = 64;

  Perceptron() {
    for (int i = 0; i < 3; ++i) blocks_.push_back(&Add<Residual>(nn::Indexed("blocks", i)));
  }

  at::Tensor operator()(const at::Tensor& input) const {
    at::Tensor x = stem_(input);
    for (const Residual* block : blocks_) x = (*block)(x);
    return head_(x);
  }

 private:
  class Residual final : public nn::Block {
    nn::Tensors Forward(const nn::Tensors& inputs) const override {
      return {inputs[0] + narrow_(widen_(inputs[0]).tanh())};
    }
    nn::Linear& widen_ = Add<nn::Linear>("widen", kWidth, 3 * kWidth);
    nn::Linear& narrow_ = Add<nn::Linear>("narrow", 3 * kWidth, kWidth);
  };

  nn::Linear& stem_ = Add<nn::Linear>("stem", kWidth, kWidth);
  nn::Linear& head_ = Add<nn::Linear>("head", kWidth, kWidth);
  std::vector<const Residual*> blocks_;
};

// Trains adapters on a Perceptron to give zeros for a batch's "x".
class AdaptedRecipe final : public engine::Recipe {
 public:
  explicit AdaptedRecipe(const std::vector<std::string>& patterns = {}) {
    for (const nn::NamedParameter& named : model.Parameters()) {
      base[named.name] = nn::InitialValue(named, RandomKey(1));
    }
    adapters = Must(lora::Attach(model, patterns, /*rank=*/4, /*alpha=*/6));
    optimizer.set_lr(1e-2);
    optimizer.set_eps(1e-6);
  }

  std::vector<engine::Part> Parts() override {
    return {{.name = "net",
             .module = &model,
             .optimizer = optimizer,
             .read_fixed = [this](const Cancelled& /*cancelled*/) { return base; }}};
  }
  std::vector<engine::Phase> Phases(int64_t /*step*/) const override {
    return {{"only", "net", {"loss"}}};
  }
  std::map<std::string, int64_t> Counts(const data::Batch& /*batch*/) const override {
    return {{"batches", 1}};
  }
  engine::Loss ComputeLoss(const engine::LossInputs& inputs) override {
    const at::ScalarType type = model.Parameters().front().parameter->value.scalar_type();
    const at::Tensor result = model(inputs.batch.at("x").to(type)).to(at::kFloat);
    const at::Tensor loss = result.square().mean() / inputs.totals.at("batches");
    return {loss, {{"loss", loss}}};
  }

  absl::Status CheckWeights() override { return absl::OkStatus(); }
  absl::StatusOr<engine::PartWeights> InitialWeights(const Cancelled& /*cancelled*/) override {
    return engine::PartWeights();
  }
  std::vector<engine::Score> Scores() const override { return {}; }
  engine::Evaluation Evaluate(const data::Batch& /*batch*/, RandomKey /*key*/) override {
    return {};
  }
  absl::Status Export(FileSystem& /*files*/, const std::filesystem::path& /*folder*/,
                      const engine::ExportInputs& /*inputs*/) override {
    return absl::OkStatus();
  }

  Perceptron model;
  checkpoint::NamedTensors base;
  lora::Adapters adapters;
  v1::Optimizer optimizer;
};

}  // namespace vtrain::test
