#include "worker/estimate.h"

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <map>
#include <ranges>

#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "common/cancellation.h"
#include "common/spec_combinations.h"
#include "common/status.h"
#include "worker/dataset/plan/planner.h"
#include "worker/engine/batcher.h"
#include "worker/engine/presets.h"
#include "worker/engine/profiling.h"
#include "worker/engine/stepper.h"
#include "worker/engine/stopwatch.h"
#include "worker/recipes/registry.h"

namespace vtrain::worker {
namespace {

double PixelsOf(const dataset::BatchShape& shape) {
  return 1.0 * shape.clips * shape.frames * shape.size.height * shape.size.width;
}

double BytesOf(const nn::NamedParameter& named, at::ScalarType type) {
  return static_cast<double>(named.parameter->size()) * static_cast<double>(at::elementSize(type));
}

double BytesOf(nn::Module& module, at::ScalarType type) {
  double bytes = 0;
  for (const auto& named : module.Parameters()) bytes += BytesOf(named, type);
  return bytes;
}

// With a cache, the encoders are gone by the time that training starts.
double FrozenBytes(engine::Recipe& recipe) {
  std::map<nn::Module*, at::ScalarType> types;
  for (const engine::FrozenModel& model : recipe.FrozenModels()) types[model.module] = model.type;
  if (const engine::Inputs inputs = recipe.Needs(); inputs.cache.empty()) {
    for (const engine::Encoder& one : inputs.encoders) types[one.model.module] = one.model.type;
  }
  double bytes = 0;
  for (const auto& [module, type] : types) bytes += BytesOf(*module, type);
  return bytes;
}

void EstimateState(const v1::JobSpec& spec, engine::Recipe& recipe, v1::MemoryEstimate& estimate) {
  const parallel::ShardingOptions sharding = engine::ShardingOf(spec.train(), estimate.workers());
  const bool sharded = sharding.shard_ranks > 1;
  const bool gathers = sharded && sharding.shard_parameters;
  // Unsharded fp32 weights are their own working copy.
  const bool has_copy = !gathers && (sharded || sharding.compute_type != at::kFloat);
  const bool gathers_gradients = sharded && !sharding.shard_gradients;
  double state = FrozenBytes(recipe);
  const engine::Inputs inputs = recipe.Needs();
  const bool keeps_frames = inputs.cache.empty() || inputs.encoders.empty();
  double host = keeps_frames ? (1 << 20) * static_cast<double>(spec.data().cache_megabytes()) : 0;
  for (const engine::Part& part : recipe.Parts()) {
    for (const nn::NamedParameter& named : part.module->Parameters()) {
      const double copy = BytesOf(named, sharding.compute_type);
      if (named.parameter->fixed) {
        state += gathers && named.block != nullptr ? copy / sharding.shard_ranks : copy;
        continue;
      }
      const double whole = BytesOf(named, at::kFloat), share = whole / sharding.shard_ranks;
      const double moments = 2 * share;
      const double average = spec.ema().decay() > 0 && !part.auxiliary ? share : 0;
      const double gradients = share + (gathers_gradients ? whole : 0);
      state += share + average + gradients + (has_copy ? copy : 0);
      host += share + moments + average;
      (part.optimizer.offload() ? host : state) += moments;
    }
  }
  // Filling a cache holds one encoder at a time, whole.
  for (const engine::Encoder& encoder : inputs.encoders) {
    state = std::max(state, BytesOf(*encoder.model.module, encoder.model.type));
  }
  estimate.set_state_bytes(std::llround(state));
  estimate.set_host_bytes(std::llround(host));
}

// So that too large a shape fails here, and does not make the kernel kill some other process.
void LimitToFreeMemory() {
  std::ifstream memory("/proc/meminfo");
  std::string name;
  for (int64_t kilobytes = 0; memory >> name >> kilobytes;
       memory.ignore(std::numeric_limits<std::streamsize>::max(), '\n')) {
    const auto bytes = static_cast<rlim_t>(kilobytes) << 10;
    const rlimit limit{bytes, bytes};
    if (name == "MemAvailable:") setrlimit(RLIMIT_DATA, &limit);
  }
}

data::Batch RandomBatch(const engine::Inputs& inputs, const dataset::BatchShape& shape) {
  if (inputs.fullest_pack) return inputs.fullest_pack();
  data::Batch batch =
      engine::BlankBatch(inputs, shape.clips, {.frames = shape.frames, .size = shape.size});
  if (inputs.video) batch.at("video").random_(256);
  for (const engine::Encoder& encoder : inputs.encoders) {
    if (batch.contains(encoder.field)) batch.at(encoder.field).normal_();
  }
  // As a label, it is valid whether they count from 0 or from 1.
  for (const engine::Column& column : inputs.columns) batch.at(column.name).fill_(1);
  return batch;
}

// A model may index or sample by its buffers, so not any values will do.
absl::StatusOr<engine::PartWeights> InitialBuffers(engine::Recipe& recipe) {
  engine::PartWeights buffers;
  for (const engine::Part& part : recipe.Parts()) {
    if (part.buffers == nullptr || part.buffers->empty()) continue;
    VT_ASSIGN_OR_RETURN(engine::PartWeights all, recipe.InitialWeights(Never));
    buffers[part.name] = std::move(all[part.name]);
    std::erase_if(buffers[part.name],
                  [&](auto& one) { return !part.buffers->contains(one.first); });
  }
  return buffers;
}

// A step that training reaches, and by which everything that starts late has started.
int64_t LateStep(const v1::Train& train, const engine::Recipe& recipe) {
  if (train.steps() > 0) return train.steps();
  constexpr int32_t kLast = std::numeric_limits<int32_t>::max();
  const size_t all = recipe.Phases(kLast).size();
  const auto steps = std::views::iota(1, kLast);
  return *std::ranges::partition_point(
      steps, [&](int32_t step) { return recipe.Phases(step).size() < all; });
}

absl::Status TryStep(const v1::JobSpec& spec, engine::Recipe& recipe,
                     const dataset::BatchShape& shape, v1::MemoryEstimate& estimate) {
  const at::Device device = at::hasCUDA() ? at::Device(at::kCUDA, 0) : at::Device(at::kCPU);
  if (device.is_cpu()) LimitToFreeMemory();
  const auto group = parallel::Group::Connect({c10::make_intrusive<c10d::HashStore>()}, device);
  v1::Train train = spec.train();
  train.set_steps(1);
  train.set_micro_batches(1);
  train.clear_shard_workers();
  engine::Stepper stepper(recipe, group, train, spec.ema());
  VT_ASSIGN_OR_RETURN(const engine::PartWeights buffers, InitialBuffers(recipe));
  stepper.Initialize(buffers);
  // Only their size matters here, which is not worth a download.
  for (const engine::PartState& part : stepper.parts()) part.module().fixed().normal_(0, 0.02);
  for (const engine::FrozenModel& frozen : recipe.FrozenModels()) {
    for (const nn::NamedParameter& named : frozen.module->Parameters()) {
      named.parameter->value = nn::InitialValue(named, RandomKey(0)).to(device, frozen.type);
    }
  }
  const engine::Inputs needs = recipe.Needs();
  const data::Batch prompt =
      data::ToDevice(RandomBatch(needs, {"", 1, shape.frames, shape.size}), device);
  recipe.TakePrompts(std::vector<absl::StatusOr<data::Batch>>(needs.prompts.size(), prompt));
  const int64_t before = engine::PeakMemoryBytes(device);
  const data::Batch batch = RandomBatch(needs, shape);
  const engine::Stopwatch watch;
  stepper.Run(LateStep(spec.train(), recipe), {batch});
  estimate.set_step_seconds(watch.seconds());
  estimate.set_activation_bytes(engine::PeakMemoryBytes(device) - before);
  estimate.set_device(c10::DeviceTypeName(device.type(), /*lower_case=*/true));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::MemoryEstimate> EstimateMemory(v1::JobSpec spec, bool trial) {
  const v1::JobSpec resolved = spec;
  VT_ASSIGN_OR_RETURN(const auto recipe, recipes::Create(spec, &resolved));
  VT_ASSIGN_OR_RETURN(const auto shapes, dataset::BatchShapes(spec));
  const dataset::BatchShape& largest = *std::ranges::max_element(shapes, {}, PixelsOf);
  v1::MemoryEstimate estimate;
  estimate.set_parameters(engine::CountParameters(*recipe));
  estimate.set_workers(spec::WorkerCounts(spec).back());
  estimate.set_largest_shape(absl::StrCat(largest.clips, " x ", largest.frames, " frames of ",
                                          largest.size.width, "x", largest.size.height));
  if (spec.has_unified()) {
    estimate.set_largest_shape(
        absl::StrCat("a pack of ", spec.unified().packing().max_tokens(), " tokens"));
  }
  EstimateState(spec, *recipe, estimate);
  const double batch_bytes = 3 * PixelsOf(largest);
  const double allowed = (1 << 20) * static_cast<double>(spec.data().prefetch_megabytes());
  const int batches = spec.train().micro_batches() / estimate.workers();
  const double ahead = std::clamp(allowed, batch_bytes, batch_bytes * (batches + 16));
  estimate.set_host_bytes(estimate.host_bytes() +
                          static_cast<int64_t>(ahead + batch_bytes * batches));
  if (trial) VT_RETURN_IF_ERROR(TryStep(spec, *recipe, largest, estimate));
  return estimate;
}

}  // namespace vtrain::worker
