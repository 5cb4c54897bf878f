#pragma once

#include <map>
#include <string>
#include <vector>

#include "worker/engine/recipe.h"

namespace vtrain::test {

// Two parts with a number `x` each. The first's loss is its x times a batch's "scale". The second
// is trained on even steps only, by a second phase whose loss also depends on the first.
class TwoPartRecipe final : public engine::Recipe {
 public:
  struct Numbers : nn::Module {
    nn::Parameter& x = AddParameter("x", {.shape = {1}, .mean = 2});
    nn::Parameter& idle = AddParameter("idle", {.shape = {1}, .mean = 2});
  };

  // With these betas of zero, an update is the rate times the sign of the gradient.
  TwoPartRecipe() {
    optimizer.set_lr(0.5);
    optimizer.set_eps(1e-8);
  }

  std::vector<engine::Part> Parts() override {
    return {{"first", &first, optimizer},
            {.name = "second",
             .module = &second,
             .optimizer = optimizer,
             .auxiliary = true,
             .updates_until = [](int64_t step) { return step / 2; },
             .running_mean_decays = {{"loss", 0.75}}}};
  }
  std::vector<engine::Phase> Phases(int64_t step) const override {
    if (step % 2 == 1) return {{"a", "first", {"loss"}}};
    return {{"a", "first", {"loss"}}, {"b", "second", {"loss"}}};
  }
  std::map<std::string, int64_t> Counts(const data::Batch& /*batch*/) const override {
    return {{"batches", 1}};
  }
  engine::Loss ComputeLoss(const engine::LossInputs& inputs) override {
    const at::Tensor other = inputs.phase.name == "a" ? inputs.batch.at("scale") : second.x.value;
    const at::Tensor loss =
        (first.x.value.to(at::kFloat) * other).sum() / inputs.totals.at("batches");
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

  v1::Optimizer optimizer;
  Numbers first, second;
};

}  // namespace vtrain::test
