// All that the engine knows about what it trains. A recipe knows nothing of ranks, accumulation,
// checkpoints or optimisers, and must never make the host wait for the device in a step.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "common/file_system.h"
#include "common/random_key.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/data/batch.h"
#include "worker/nn/module.h"

namespace vtrain::engine {

using checkpoint::NamedTensors;

using PartWeights = std::map<std::string, NamedTensors>;  // By part.

// The type of a model's parameters, and so of the inputs that a recipe gives it.
at::ScalarType ComputeType(v1::Precision precision);

// Parameters with their own optimiser, schedule, clipping and count of updates.
struct Part {
  std::string name;
  nn::Module* module;
  v1::Optimizer optimizer;

  checkpoint::NamedShapes Shapes() const;
};

// One forward and backward pass over each micro-batch.
struct Phase {
  std::string name;
  std::vector<std::string> trained_parts;
};

struct LossInputs {
  const Phase& phase;
  const data::Batch& batch;
  // Recipe::Counts summed over the whole step, as scalars on the device.
  const NamedTensors& totals;
  // Stands for (seed, step, micro-batch). The default generator is already seeded from it.
  RandomKey key;

  // Standard normal noise that depends on the key and the purpose alone.
  at::Tensor NoiseLike(const at::Tensor& like, std::string_view purpose) const;
};

// Scalars that are divided by the totals, so that a step's values are sums over its micro-batches.
struct Loss {
  at::Tensor value;
  NamedTensors metrics;
};

struct Evaluation {
  // The clip's score for each of Recipe::ScoreNames.
  NamedTensors scores;
  // What to show of it: uint8 [T, H', W', 3], of one size for all clips.
  at::Tensor sample;
};

class Recipe {
 public:
  using Cancelled = std::function<bool()>;

  virtual ~Recipe() = default;

  virtual std::vector<Part> Parts() = 0;
  // Finds what InitialWeights would refuse, as far as that needs no download.
  virtual absl::Status CheckWeights() = 0;
  // The trained tensors that the spec names for a new run. All others start random.
  virtual absl::StatusOr<PartWeights> InitialWeights(const Cancelled& cancelled) = 0;

  // In order; the same on every rank.
  virtual std::vector<Phase> Phases(int64_t step) const = 0;
  // What losses are divided by, such as clips or tokens, with the same names for every batch.
  virtual std::map<std::string, int64_t> Counts(const data::Batch& cpu_batch) const = 0;
  // Every metric that a phase can return. "loss" is one.
  virtual std::vector<std::string> MetricNames() const = 0;
  virtual Loss ComputeLoss(const LossInputs& inputs) = 0;

  virtual std::vector<std::string> ScoreNames() const = 0;
  // The batch holds one clip.
  virtual Evaluation Evaluate(const data::Batch& batch) = 0;

  // Writes the trained model into a folder, as its own ecosystem loads it.
  virtual absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                              const PartWeights& weights) = 0;
};

int64_t CountParameters(Recipe& recipe);

}  // namespace vtrain::engine
