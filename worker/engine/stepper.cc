#include "worker/engine/stepper.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <span>
#include <utility>

#include "common/pattern.h"
#include "common/progress.h"
#include "common/status.h"
#include "worker/engine/presets.h"
#include "worker/parallel/recompute.h"

namespace vtrain::engine {
namespace {

bool Trains(std::span<const Phase> phases, const PartState& part) {
  return std::ranges::any_of(phases, [&](const Phase& phase) {
    return std::ranges::count(phase.trained_parts, part.name()) > 0;
  });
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

Stepper::Stepper(Recipe& recipe, const parallel::Group& group, v1::Train train, const v1::Ema& ema)
    : recipe_(recipe),
      group_(group),
      train_(std::move(train)),
      sharder_(group, ShardingOf(train_, group.size())),
      clock_(group.device()) {
  for (const Part& part : recipe.Parts()) {
    for (const nn::NamedParameter& named : part.module->Parameters()) {
      named.parameter->frozen |= MatchesAny(part.optimizer.freeze(), named.name);
    }
    for (const auto& [name, block] : part.module->Blocks()) {
      if (MatchesAny(train_.recompute(), name)) parallel::Recompute(*block);
    }
    parts_.emplace_back(part, sharder_.Place(*part.module), ema, train_.steps());
  }
  if (train_.precision() == v1::PRECISION_FP16) loss_scale_.emplace();
  if (group.device().is_cuda()) {
    at::globalContext().setAllowTF32CuDNN(train_.tf32());
    at::globalContext().setAllowTF32CuBLAS(train_.tf32());
  }
}

void Stepper::Initialize(const PartWeights& weights, int64_t step) {
  for (PartState& part : parts_) {
    part.Initialize(weights.contains(part.name()) ? weights.at(part.name()) : NamedTensors(),
                    RandomKey(train_.seed()).With("weights").With(part.name()), step);
  }
  if (loss_scale_) loss_scale_.emplace();
}

absl::Status Stepper::Restore(const checkpoint::Snapshot& saved) {
  for (PartState& part : parts_) {
    if (saved.parts.contains(part.name()))
      VT_RETURN_IF_ERROR(part.Restore(saved.parts.at(part.name())));
  }
  if (loss_scale_ && saved.counters.contains("loss_scale")) {
    loss_scale_ = {saved.counters.at("loss_scale"),
                   static_cast<int64_t>(saved.counters.at("steps_since_overflow"))};
  }
  return absl::OkStatus();
}

std::map<std::string, double> Stepper::Counters() const {
  if (!loss_scale_) return {};
  return {{"loss_scale", loss_scale_->value}, {"steps_since_overflow", loss_scale_->clean_steps}};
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
  for (const std::string& name : recipe_.MetricNames()) slots.push_back(MetricSlot(name));
  for (int i = 0; i < train_.micro_batches(); ++i) slots.push_back(LossSlot(i));
  ControlVector control(slots, group_.device());
  clock_.Mark("");
  for (const PartState* part : trained) part->module().gradients().zero_();
  Accumulate(step, phases, batches, control);

  sharder_.End();
  for (const PartState* part : trained) {
    // In pieces, which keeps a float sum of billions of squares accurate.
    for (const at::Tensor& piece : part->module().OwnedGradients().split(1 << 24)) {
      control.OnDevice(NormSlot(*part)).add_(piece.dot(piece));
    }
  }
  if (requests.stop) control.OnDevice(kStopSlot).fill_(1);
  if (requests.save) control.OnDevice(kSaveSlot).fill_(1);
  control.SumAndRead(group_);
  clock_.Mark("communication_seconds");
  StepResult result{.requested = {control[kStopSlot] > 0, control[kSaveSlot] > 0}};
  Conclude(step, trained, control, result);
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

std::vector<parallel::Sharder::Target> Stepper::Targets(const std::vector<Phase>& phases,
                                                        size_t phase, bool last_batch) const {
  std::vector<parallel::Sharder::Target> targets;
  for (const PartState& part : parts_) {
    if (!Trains({&phases[phase], 1}, part)) continue;
    const bool trained_later = Trains(std::span(phases).subspan(phase + 1), part);
    targets.push_back({&part.module(), last_batch && !trained_later});
  }
  return targets;
}

void Stepper::Accumulate(int64_t step, const std::vector<Phase>& phases,
                         const std::vector<data::Batch>& batches, const ControlVector& control) {
  const NamedTensors totals = SumCounts(batches);
  sharder_.Begin();
  clock_.Mark("communication_seconds");
  for (int64_t i = 0; i < std::ssize(batches); ++i) {
    const int64_t micro_batch = group_.rank() + i * group_.size();
    const RandomKey key = RandomKey(train_.seed()).With("noise").With(step).With(micro_batch);
    const data::Batch batch = data::ToDevice(batches[i], group_.device());
    for (size_t phase = 0; phase < phases.size(); ++phase) {
      SeedDefaultGenerator(group_.device(), key.With("default").With(phases[phase].name));
      const Loss loss = recipe_.ComputeLoss({phases[phase], batch, totals, key});
      control.OnDevice(LossSlot(micro_batch)).add_(loss.value.detach());
      for (const auto& [name, value] : loss.metrics) {
        control.OnDevice(MetricSlot(name)).add_(value.detach());
      }
      clock_.Mark("forward_seconds");
      sharder_.Backward(loss_scale_ ? loss.value * loss_scale_->value : loss.value,
                        Targets(phases, phase, i + 1 == std::ssize(batches)));
      clock_.Mark("backward_seconds");
      progress::Tick();
    }
  }
}

void Stepper::Conclude(int64_t step, const std::vector<PartState*>& trained,
                       const ControlVector& control, StepResult& result) {
  for (const std::string& name : recipe_.MetricNames()) {
    result.metrics[name] = control[MetricSlot(name)];
  }
  const double scale = loss_scale_ ? loss_scale_->value : 1;
  if (loss_scale_) result.metrics["loss_scale"] = scale;
  for (int i = 0; i < train_.micro_batches(); ++i) {
    if (!std::isfinite(control[LossSlot(i)])) result.non_finite_micro_batches.push_back(i);
  }
  const bool losses_finite = result.non_finite_micro_batches.empty();
  const auto finite = [&](const PartState* part) {
    return std::isfinite(control[NormSlot(*part)]);
  };
  if (!losses_finite || !std::ranges::all_of(trained, finite)) {
    const bool lowered = losses_finite && loss_scale_ && loss_scale_->Lower();
    result.outcome = lowered ? StepResult::Outcome::kScaleLowered : StepResult::Outcome::kNotFinite;
    result.metrics["skipped"] = 1;
    return;
  }
  if (loss_scale_) loss_scale_->NoteCleanStep();
  for (PartState* part : trained) {
    const std::string prefix = part == parts_.data() ? "" : part->name() + "/";
    const double norm = std::sqrt(control[NormSlot(*part)]) / scale;
    result.metrics[prefix + "grad_norm"] = norm;
    result.metrics[prefix + "lr"] = part->Update(step, norm, scale);
  }
}

}  // namespace vtrain::engine
