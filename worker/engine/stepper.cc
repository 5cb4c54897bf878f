#include "worker/engine/stepper.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <span>
#include <utility>

#include "common/status.h"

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

}  // namespace

// Everything that the host must learn about a step, as one vector that is summed over the ranks.
class Stepper::Control {
 public:
  Control(const std::vector<std::string>& slots, at::Device device)
      : values_(at::zeros({std::ssize(slots)}, at::device(device).dtype(at::kFloat))) {
    for (const std::string& slot : slots) places_.emplace(slot, std::ssize(places_));
  }

  at::Tensor OnDevice(const std::string& slot) const { return values_[places_.at(slot)]; }

  void SumAndRead(const parallel::Group& group) {
    group.Sum(values_);
    values_ = values_.cpu();
  }

  double operator[](const std::string& slot) const {
    return values_.const_data_ptr<float>()[places_.at(slot)];
  }

 private:
  at::Tensor values_;
  std::map<std::string, int64_t> places_;
};

Stepper::Stepper(Recipe& recipe, const parallel::Group& group, v1::Train train)
    : recipe_(recipe), group_(group), train_(std::move(train)), sharder_(group) {
  for (const Part& part : recipe.Parts()) {
    const parallel::FlatParameters& parameters = sharder_.Place(*part.module);
    parameters.InitializeRandomly(RandomKey(train_.seed()).With("weights").With(part.name));
    parts_.emplace_back(part, parameters, train_.steps());
  }
}

StepResult Stepper::Run(int64_t step, const std::vector<data::Batch>& batches, bool request_stop) {
  const std::vector<Phase> phases = recipe_.Phases(step);
  std::vector<PartState*> trained;
  std::vector<std::string> slots{kStopSlot};
  for (PartState& part : parts_) {
    if (!Trains(phases, part)) continue;
    part.parameters().gradients().zero_();
    trained.push_back(&part);
    slots.push_back(NormSlot(part));
  }
  for (const std::string& name : recipe_.MetricNames()) slots.push_back(MetricSlot(name));
  for (int i = 0; i < train_.micro_batches(); ++i) slots.push_back(LossSlot(i));
  Control control(slots, group_.device());

  Accumulate(step, phases, batches, control);
  sharder_.FinishReduction();
  for (const PartState* part : trained) {
    // In pieces, which keeps a float sum of billions of squares accurate.
    for (const at::Tensor& piece : sharder_.OwnedGradients(part->parameters()).split(1 << 24)) {
      control.OnDevice(NormSlot(*part)).add_(piece.dot(piece));
    }
  }
  if (request_stop) control.OnDevice(kStopSlot).fill_(1);
  control.SumAndRead(group_);

  StepResult result{.stop_requested = control[kStopSlot] > 0};
  for (const std::string& name : recipe_.MetricNames()) {
    result.metrics[name] = control[MetricSlot(name)];
  }
  for (int i = 0; i < train_.micro_batches(); ++i) {
    if (!std::isfinite(control[LossSlot(i)])) result.non_finite_micro_batches.push_back(i);
  }
  result.updated = std::ranges::all_of(slots, [&](auto& s) { return std::isfinite(control[s]); });
  if (result.updated) Update(trained, control, result);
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
    targets.push_back({&part.parameters(), last_batch && !trained_later});
  }
  return targets;
}

void Stepper::Accumulate(int64_t step, const std::vector<Phase>& phases,
                         const std::vector<data::Batch>& batches, Control& control) {
  const NamedTensors totals = SumCounts(batches);
  for (int64_t i = 0; i < std::ssize(batches); ++i) {
    const int64_t micro_batch = group_.rank() + i * group_.size();
    const RandomKey key = RandomKey(train_.seed()).With("noise").With(step).With(micro_batch);
    const data::Batch batch = data::ToDevice(batches[i], group_.device());
    for (size_t phase = 0; phase < phases.size(); ++phase) {
      SeedDefaultGenerator(group_.device(), key.With("default").With(phases[phase].name));
      const Loss loss = recipe_.ComputeLoss({phases[phase], batch, totals, key});
      sharder_.Backward(loss.value, Targets(phases, phase, i + 1 == std::ssize(batches)));
      control.OnDevice(LossSlot(micro_batch)).add_(loss.value.detach());
      for (const auto& [name, value] : loss.metrics) {
        control.OnDevice(MetricSlot(name)).add_(value.detach());
      }
    }
  }
}

void Stepper::Update(const std::vector<PartState*>& trained, const Control& control,
                     StepResult& result) {
  for (PartState* part : trained) {
    const std::string prefix = part == parts_.data() ? "" : part->name() + "/";
    const double norm = std::sqrt(control[NormSlot(*part)]);
    result.metrics[prefix + "grad_norm"] = norm;
    result.metrics[prefix + "lr"] = part->Update(norm);
  }
}

int64_t Stepper::parameter_count() const {
  int64_t count = 0;
  for (const PartState& part : parts_) count += part.parameters().parameter_count();
  return count;
}

std::map<std::string, checkpoint::Snapshot::Part> Stepper::Snapshot() const {
  std::map<std::string, checkpoint::Snapshot::Part> snapshot;
  for (const PartState& part : parts_) snapshot[part.name()] = part.Snapshot();
  return snapshot;
}

absl::Status Stepper::Restore(const std::map<std::string, checkpoint::Snapshot::Part>& saved) {
  for (PartState& part : parts_) {
    if (!saved.contains(part.name())) return Damaged("it has no part named ", part.name());
    VT_RETURN_IF_ERROR(part.Restore(saved.at(part.name())));
  }
  return absl::OkStatus();
}

}  // namespace vtrain::engine
