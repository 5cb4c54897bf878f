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
#include <nlohmann/json.hpp>

#include "common/file_system.h"
#include "common/random_key.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/data/batch.h"
#include "worker/engine/inputs.h"
#include "worker/nn/buffer.h"
#include "worker/nn/module.h"

namespace vtrain::engine {

using PartWeights = std::map<std::string, NamedTensors>;  // By part.

// The type of a model's parameters, and so of the inputs that a recipe gives it.
at::ScalarType ComputeType(v1::Precision precision);

// Parameters with their own optimiser, schedule, clipping, loss scale and count of updates.
struct Part {
  std::string name;
  nn::Module* module;
  v1::Optimizer optimizer;
  std::string optimizer_key = "optimizer";  // Where the spec has that.
  // It only serves training, as a discriminator does: it has no average, and is not exported.
  bool auxiliary = false;
  // How many steps, up to and with this one, train it. Its schedule spans those.
  std::function<int64_t(int64_t step)> updates_until = [](int64_t step) { return step; };
  // The decay of each metric of which a running mean is kept, and saved, with the part.
  std::map<std::string, double> running_mean_decays;
  // A tensor for each `fixed` parameter. Every attempt reads them, since no checkpoint has them.
  ReadTensors read_fixed;
  // Every rank holds all of them. They are given, saved and exported among its weights.
  nn::Buffers* buffers = nullptr;
  // Refuses the weights of a run with this spec, if they would mean something else here.
  std::function<absl::Status(const v1::JobSpec& source)> check_source;

  // With the buffers, and without the fixed parameters.
  checkpoint::NamedShapes Shapes() const;
};

// One forward and backward pass over each micro-batch.
struct Phase {
  std::string name;
  std::string trained_part;
  // What it returns with its loss. One phase of each step returns "loss".
  std::vector<std::string> metrics;
};

struct LossInputs {
  int64_t step;
  const Phase& phase;
  const data::Batch& batch;
  // Recipe::Counts summed over the whole step, as scalars on the device.
  const NamedTensors& totals;
  // Those of the trained part, before this step. They start at 0.
  const std::map<std::string, double>& running_means;
  // Stands for (seed, step, micro-batch). The default generator is already seeded from it.
  RandomKey key;

  // Standard normal noise that depends on the key and the purpose alone.
  at::Tensor NoiseLike(const at::Tensor& like, std::string_view purpose) const;
  // The same, uniform in [0, 1).
  at::Tensor UniformLike(const at::Tensor& like, std::string_view purpose) const;
};

// Scalars that are divided by the totals, so that a step's values are sums over its micro-batches.
struct Loss {
  struct Buffer {
    nn::Buffer* buffer = nullptr;
    at::Tensor value;
  };

  at::Tensor value;
  NamedTensors metrics;
  // What this micro-batch alone would leave in the buffers that it updates; see BufferUpdates.
  std::map<std::string, Buffer> buffers;
};

struct Score {
  std::string name;
  bool lower_is_better = false;
  // All that someone needs to know in order to compare it with another program's.
  nlohmann::json settings;
  // If not 0, it is no mean, but the Fréchet distance between sets of features of this width.
  int64_t feature_width = 0;
};

struct Evaluation {
  // The clip's value of each of Recipe::Scores.
  NamedTensors scores;
  // What to show of it, if anything: uint8 [T, H', W', 3], of one size for all clips.
  at::Tensor sample;
  // How much the clip counts in a score's mean, if not 1. A score in which no clip counts is left
  // out.
  std::map<std::string, double> weights;
  // For each Fréchet distance: [N, feature_width].
  struct Features {
    at::Tensor real, generated;
  };
  std::map<std::string, Features> features;
};

// The videos that a recipe generates at each evaluation.
struct Generation {
  int64_t videos = 0;
  // How often each of them runs all of the first part's blocks, in order.
  int64_t passes = 0;
  double fps = 0;
  bool strips = false;  // Each video is written as one image, with its frames side by side.
  // Texts are generated too. `passes` and `caption_passes` are then the most that one may take.
  int64_t captions = 0;
  int64_t caption_passes = 0;
};

struct ExportInputs {
  // Of the parts that are not auxiliary. They are on the CPU.
  const PartWeights& weights;
  // For what must be measured on the trained model: the run's first training batches, and where to
  // run it. Only one rank exports, so that must be a new model: the parts' own may be sharded.
  std::function<absl::StatusOr<data::Batch>()> next_batch;
  at::Device device;
  std::function<void(const std::string&)> notice;
  // Those of the first part, if they still are what it was trained on.
  std::function<absl::StatusOr<NamedTensors>()> read_fixed;
};

class Recipe {
 public:
  using Cancelled = engine::Cancelled;

  virtual ~Recipe() = default;

  virtual std::vector<Part> Parts() = 0;
  virtual std::vector<FrozenModel> FrozenModels() { return {}; }
  // What its batches must hold.
  virtual Inputs Needs() { return {}; }
  // Each of Inputs::prompts as a batch of one on the device. It is called before the recipe runs.
  virtual void TakePrompts(const std::vector<absl::StatusOr<data::Batch>>& /*prompts*/) {}
  // Finds what InitialWeights or a frozen model would refuse, as far as that needs no download.
  virtual absl::Status CheckWeights() = 0;
  // The trained tensors that the spec names for a new run. All others start random.
  virtual absl::StatusOr<PartWeights> InitialWeights(const Cancelled& cancelled) = 0;

  // In order; the same on every rank.
  virtual std::vector<Phase> Phases(int64_t step) const = 0;
  // What losses are divided by, such as clips or tokens, with the same names for every batch.
  virtual std::map<std::string, int64_t> Counts(const data::Batch& cpu_batch) const = 0;
  virtual Loss ComputeLoss(const LossInputs& inputs) = 0;

  virtual std::vector<Score> Scores() const = 0;
  virtual void PrepareEvaluation(int64_t /*steps_done*/) {}
  // The batch holds one clip, whose key is the same at every evaluation. The blocks run equally
  // often for every clip.
  virtual Evaluation Evaluate(const data::Batch& batch, RandomKey key) = 0;

  virtual Generation Generates() const { return {}; }
  // uint8 [T, H, W, 3]. It may also throw.
  virtual absl::StatusOr<at::Tensor> Generate(int64_t /*video*/, at::Device /*device*/,
                                              const Cancelled& /*cancelled*/) {
    return absl::UnimplementedError("this recipe generates no videos");
  }
  // UTF-8. It may also throw.
  virtual absl::StatusOr<std::string> Caption(int64_t /*caption*/, const Cancelled& /*cancelled*/) {
    return absl::UnimplementedError("this recipe generates no captions");
  }

  // Writes the trained model into a folder, as its own ecosystem loads it.
  virtual absl::Status Export(FileSystem& files, const std::filesystem::path& folder,
                              const ExportInputs& inputs) = 0;
};

// Draws from the key alone, on `options`' device.
at::Tensor Noise(at::IntArrayRef shape, RandomKey key, const at::TensorOptions& options);

// Of the parts.
int64_t CountParameters(Recipe& recipe);
checkpoint::NamedShapes ShapesOf(nn::Module& module);

// Call it before the recipe first runs.
absl::Status LoadFrozenModels(Recipe& recipe, at::Device device,
                              const Recipe::Cancelled& cancelled);

}  // namespace vtrain::engine
