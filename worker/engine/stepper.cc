#include "worker/engine/stepper.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include "common/pattern.h"
#include "common/progress.h"
#include "common/status.h"
#include "worker/engine/presets.h"
#include "worker/engine/tf32.h"
#include "worker/parallel/recompute.h"

namespace vtrain::engine {
namespace {

bool Trains(std::span<const Phase> phases, const PartState& part) {
  return std::ranges::count(phases, part.name(), &Phase::trained_part) > 0;
}

// Dropout takes no generator, so the default one must follow the key too.
void SeedDefaultGenerator(at::Device device, RandomKey key) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(key.value());
}

std::string MetricSlot(const std::string& name) { return "metric " + name; }
std::string NormSlot(const PartState& part) { return "squared norm " + part.name(); }
std::string LossSlot(int64_t micro_batch) { return absl::StrCat("loss ", micro_batch); }
constexpr const char* kStopSlot = "stop";
constexpr const char* kSaveSlot = "save";

}  // namespace

RandomKey KeyOfMicroBatch(const v1::Train& train, int64_t step, int64_t micro_batch) {
  return RandomKey(train.seed()).With("noise").With(step).With(micro_batch);
}

Stepper::Stepper(Recipe& recipe, const parallel::Group& group, v1::Train train, const v1::Ema& ema)
    : recipe_(recipe),
      group_(group),
      train_(std::move(train)),
      sharder_(group, ShardingOf(train_, group.size())),
      clock_(group.device()),
      upload_(group.device()) {
  for (const Part& part : recipe.Parts()) {
    for (const nn::NamedParameter& named : part.module->Parameters()) {
      named.parameter->frozen |= MatchesAny(part.optimizer.freeze(), named.name);
    }
    for (const auto& [name, block] : part.module->Blocks()) {
      if (MatchesAny(train_.recompute(), name)) parallel::Recompute(*block);
    }
    parts_.emplace_back(part, parts_.empty() ? "" : part.name + "/", sharder_.Place(*part.module),
                        train_, ema);
  }
  AllowTf32(train_.tf32(), group.device());
  at::globalContext().setBenchmarkCuDNN(train_.autotune());
}

absl::Status Stepper::LoadFixed(const Cancelled& cancelled) {
  for (PartState& part : parts_) VT_RETURN_IF_ERROR(part.LoadFixed(cancelled));
  return absl::OkStatus();
}

void Stepper::Initialize(const PartWeights& weights, int64_t step) {
  for (PartState& part : parts_) {
    part.Initialize(weights.contains(part.name()) ? weights.at(part.name()) : NamedTensors(),
                    RandomKey(train_.seed()).With("weights").With(part.name()), step);
  }
}

absl::Status Stepper::Restore(const checkpoint::Snapshot& saved) {
  for (PartState& part : parts_) {
    if (!saved.parts.contains(part.name())) continue;
    VT_RETURN_IF_ERROR(part.Restore(saved.parts.at(part.name()), saved.counters));
  }
  return absl::OkStatus();
}

std::map<std::string, double> Stepper::Counters() const {
  std::map<std::string, double> counters;
  for (const PartState& part : parts_) counters.merge(part.Counters());
  return counters;
}

StepResult Stepper::Run(int64_t step, const std::vector<data::Batch>& batches, Requests requests) {
  const std::vector<Phase> phases = recipe_.Phases(step);
  std::vector<PartState*> trained;
  std::vector<std::string> slots{kStopSlot, kSaveSlot};
  for (PartState& part : parts_) {
    if (!Trains(phases, part)) continue;
    trained.push_back(&part);
    slots.push_back(NormSlot(part));
  }
  std::set<std::string> metrics;
  for (const Phase& phase : phases) metrics.insert(phase.metrics.begin(), phase.metrics.end());
  for (const std::string& name : metrics) slots.push_back(MetricSlot(name));
  for (int i = 0; i < train_.micro_batches(); ++i) slots.push_back(LossSlot(i));
  ControlVector control(slots, group_.device());
  clock_.Mark("");
  for (const PartState* part : trained) part->module().gradients().zero_();
  BufferUpdates buffers = Accumulate(step, phases, batches, control);

  sharder_.End();
  buffers.SumOverRanks(group_);
  for (const PartState* part : trained) {
    control.OnDevice(NormSlot(*part)).add_(optim::SquaredNorm(part->module().OwnedGradients()));
  }
  if (requests.stop) control.OnDevice(kStopSlot).fill_(1);
  if (requests.save) control.OnDevice(kSaveSlot).fill_(1);
  control.SumAndRead(group_);
  clock_.Mark("communication_seconds");
  StepResult result{.requested = {control[kStopSlot] > 0, control[kSaveSlot] > 0}};
  for (const PartState* part : trained) result.parts.push_back(part->name());
  for (const std::string& name : metrics) result.metrics[name] = control[MetricSlot(name)];
  Conclude(step, trained, control, result);
  if (result.outcome == StepResult::Outcome::kUpdated) buffers.Apply(train_.micro_batches());
  clock_.Mark("update_seconds");
  result.timings = clock_.Take();
  return result;
}

NamedTensors Stepper::SumCounts(const std::vector<data::Batch>& batches) const {
  std::map<std::string, int64_t> counts;
  for (const data::Batch& batch : batches) {
    for (const auto& [name, count] : recipe_.Counts(batch)) counts[name] += count;
  }
  const at::Tensor sums =
      at::empty({std::ssize(counts)}, at::device(group_.device()).dtype(at::kLong));
  NamedTensors totals;
  for (const auto& [name, count] : counts) {
    totals.emplace(name, sums[std::ssize(totals)].fill_(count));
  }
  group_.Sum(sums);
  return totals;
}

const PartState& Stepper::PartOf(const Phase& phase) const {
  return *std::ranges::find(parts_, phase.trained_part, &PartState::name);
}

BufferUpdates Stepper::Accumulate(int64_t step, const std::vector<Phase>& phases,
                                  const std::vector<data::Batch>& batches,
                                  const ControlVector& control) {
  const NamedTensors totals = SumCounts(batches);
  BufferUpdates buffers;
  sharder_.Begin();
  clock_.Mark("communication_seconds");
  for (int64_t i = 0; i < std::ssize(batches); ++i) {
    const int64_t micro_batch = group_.rank() + i * group_.size();
    const RandomKey key = KeyOfMicroBatch(train_, step, micro_batch);
    const data::Batch batch = upload_(batches[i]);
    for (size_t phase = 0; phase < phases.size(); ++phase) {
      SeedDefaultGenerator(group_.device(), key.With("default").With(phases[phase].name));
      const PartState& part = PartOf(phases[phase]);
      const Loss loss =
          recipe_.ComputeLoss({step, phases[phase], batch, totals, part.running_means(), key});
      control.OnDevice(LossSlot(micro_batch)).add_(loss.value.detach());
      for (const auto& [name, value] : loss.metrics) {
        control.OnDevice(MetricSlot(name)).add_(value.detach());
      }
      buffers.Add(micro_batch, loss.buffers);
      clock_.Mark("forward_seconds");
      const bool last_pass =
          i + 1 == std::ssize(batches) && !Trains(std::span(phases).subspan(phase + 1), part);
      sharder_.Backward(loss.value * part.loss_scale(), part.module(), last_pass);
      clock_.Mark("backward_seconds");
      progress::Tick();
    }
  }
  return buffers;
}

void Stepper::Conclude(int64_t step, const std::vector<PartState*>& trained,
                       const ControlVector& control, StepResult& result) {
  for (int i = 0; i < train_.micro_batches(); ++i) {
    if (!std::isfinite(control[LossSlot(i)])) result.non_finite_micro_batches.push_back(i);
  }
  const bool losses_finite = result.non_finite_micro_batches.empty();
  const auto finite = [&](const PartState* part) {
    return std::isfinite(control[NormSlot(*part)]);
  };
  if (!losses_finite || !std::ranges::all_of(trained, finite)) {
    bool explained = losses_finite;
    for (PartState* part : trained) {
      explained &= part->Skip(losses_finite && !finite(part), result.metrics);
    }
    result.outcome =
        explained ? StepResult::Outcome::kScaleLowered : StepResult::Outcome::kNotFinite;
    result.metrics["skipped"] = 1;
    return;
  }
  for (PartState* part : trained) {
    part->Update(step, std::sqrt(control[NormSlot(*part)]), result.metrics);
  }
}

}  // namespace vtrain::engine
