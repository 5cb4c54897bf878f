#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "worker/program/runner.h"

namespace vtrain::program {

// An outside network, such as a perceptual loss or a feature extractor: a program that takes
// tensors and returns tensors, in order. It is never trained, but gradients flow to its inputs.
// Errors do not name the file.
class FrozenProgram {
 public:
  static absl::StatusOr<std::unique_ptr<FrozenProgram>> Load(const std::filesystem::path& file);

  // Whoever runs it first gives each parameter its value from ReadWeights.
  nn::Module& module() { return placement_.module(0); }
  absl::StatusOr<checkpoint::NamedTensors> ReadWeights() const { return program_->ReadWeights(); }

  // As they were exported.
  std::vector<Value> Inputs() const;
  std::vector<Value> Outputs() const;
  // Refuses inputs of these shapes, unless it was exported for them.
  absl::Status Accepts(const std::vector<std::vector<int64_t>>& shapes) const;

  // On the inputs' device. `type` is as in Settings.
  nn::Tensors Run(const nn::Tensors& inputs, at::ScalarType type = at::kFloat) const;

 private:
  explicit FrozenProgram(std::unique_ptr<Program> program)
      : program_(std::move(program)), placement_({program_.get()}, {}) {}

  std::vector<Value> ValuesOf(const std::vector<ValueId>& ids) const;

  std::unique_ptr<Program> program_;
  Placement placement_;
  std::vector<ValueId> outputs_;
  std::optional<Runner> runner_;
};

}  // namespace vtrain::program
