#include "worker/engine/part_state.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/pattern.h"
#include "common/progress.h"
#include "common/status.h"
#include "worker/engine/fingerprint.h"
#include "worker/optim/schedule.h"

namespace vtrain::engine {
namespace {

using Slice = parallel::ShardedModule::Slice;

constexpr const char* kLossScale = "loss_scale";
constexpr const char* kCleanSteps = "steps_since_overflow";
std::string RunningMeanCounter(const std::string& metric) { return "running_mean/" + metric; }

optim::Schedule ScheduleOf(const v1::Optimizer& options, int64_t total_updates) {
  using Decay = optim::Schedule::Decay;
  Decay decay = options.schedule() == v1::SCHEDULE_LINEAR ? Decay::kLinear : Decay::kNone;
  if (options.schedule() == v1::SCHEDULE_COSINE) decay = Decay::kCosine;
  const int64_t warmup = options.warmup_steps() +
                         std::llround(options.warmup_ratio() * static_cast<double>(total_updates));
  return {options.lr(),     decay,
          warmup,           total_updates,
          options.min_lr(), std::max(1, options.round_steps())};
}

// Neighbours with the same settings share a range, and so a kernel.
std::vector<optim::Range> RangesOf(const v1::Optimizer& options, const std::vector<Slice>& slices) {
  std::vector<optim::Range> ranges;
  bool extendable = false;
  for (const Slice& slice : slices) {
    const bool follows = std::exchange(extendable, !slice.named.parameter->frozen);
    if (slice.named.parameter->frozen) continue;
    optim::Range range{slice.offset, slice.count, 1, options.weight_decay()};
    const auto group = std::ranges::find_if(
        options.groups(), [&](const auto& g) { return Matches(g.match(), slice.named.name); });
    if (group != options.groups().end()) {
      range.rate_multiplier = group->lr_multiplier();
      if (group->has_weight_decay()) range.weight_decay = group->weight_decay();
    }
    if (follows && ranges.back().rate_multiplier == range.rate_multiplier &&
        ranges.back().weight_decay == range.weight_decay) {
      ranges.back().count = range.offset + range.count - ranges.back().offset;
    } else {
      ranges.push_back(range);
    }
  }
  return ranges;
}

// Of a mapped tensor, it reads only the slice.
void CopySlice(const at::Tensor& whole, const Slice& slice, const at::Tensor& flat) {
  slice.In(flat).copy_(whole.flatten().narrow(0, slice.begin, slice.count));
  progress::Tick();
}

}  // namespace

PartState::PartState(Part part, std::string prefix, parallel::ShardedModule& module,
                     const v1::Train& train, v1::Ema ema)
    : part_(std::move(part)),
      prefix_(std::move(prefix)),
      shapes_(part_.Shapes()),
      module_(module),
      adamw_(module.master(), module.gradients(), RangesOf(part_.optimizer, module.slices()),
             {part_.optimizer.beta1(), part_.optimizer.beta2(), part_.optimizer.eps(),
              part_.optimizer.offload()}),
      total_steps_(train.steps()),
      ema_options_(std::move(ema)) {
  if (ema_options_.decay() > 0 && !part_.auxiliary) ema_ = at::zeros_like(module.master());
  if (train.precision() == v1::PRECISION_FP16) loss_scale_.emplace();
  for (auto& [name, buffer] : ModelBuffers()) {
    buffer.value = at::zeros(buffer.shape, module.master().options().dtype(buffer.type));
  }
}

nn::Buffers& PartState::ModelBuffers() const {
  static nn::Buffers none;
  return part_.buffers != nullptr ? *part_.buffers : none;
}

absl::Status PartState::LoadFixed(const Cancelled& cancelled) {
  checkpoint::NamedShapes wanted = ShapesOf(*part_.module);
  for (const auto& [name, shape] : shapes_) wanted.erase(name);
  if (wanted.empty()) return absl::OkStatus();
  VT_ASSIGN_OR_RETURN(const NamedTensors weights, part_.read_fixed(cancelled));
  VT_RETURN_IF_ERROR(About(name() + "'s base weights", checkpoint::CheckMatch(weights, wanted)));
  for (const Slice& slice : module_.fixed_slices()) {
    CopySlice(weights.at(slice.named.name), slice, module_.fixed());
  }
  fixed_fingerprint_ = Fingerprint(weights);
  return absl::OkStatus();
}

void PartState::Initialize(const NamedTensors& weights, RandomKey key, int64_t step) {
  for (const Slice& slice : module_.slices()) {
    const auto given = weights.find(slice.named.name);
    CopySlice(given != weights.end() ? given->second : nn::InitialValue(slice.named, key), slice,
              module_.master());
  }
  for (const auto& [name, buffer] : ModelBuffers()) {
    weights.contains(name) ? buffer.value.copy_(weights.at(name)) : buffer.value.zero_();
  }
  module_.Invalidate();
  adamw_.first_moment().zero_();
  adamw_.second_moment().zero_();
  if (ema_.defined()) ema_.copy_(module_.master());
  updates_ = 0;
  first_step_ = step;
  if (loss_scale_) loss_scale_.emplace();
  for (const auto& [metric, decay] : part_.running_mean_decays) running_means_[metric] = 0;
}

absl::Status PartState::Overwrite(const checkpoint::Snapshot::Part& saved, const std::string& kind,
                                  const std::map<std::string, std::string>& stored_names) {
  for (const Slice& slice : module_.slices()) {
    const auto stored = stored_names.find(slice.named.name);
    if (stored == stored_names.end()) continue;
    VT_RETURN_IF_ERROR(saved.Read(kind, stored->second, slice.begin, slice.In(module_.master())));
  }
  for (const auto& [name, buffer] : ModelBuffers()) {
    if (!stored_names.contains(name)) continue;
    VT_RETURN_IF_ERROR(saved.Read(kind, stored_names.at(name), 0, buffer.value.view(-1)));
  }
  module_.Invalidate();
  if (ema_.defined()) ema_.copy_(module_.master());
  return absl::OkStatus();
}

absl::Status PartState::Restore(const checkpoint::Snapshot::Part& saved, const Numbers& counters) {
  if (saved.shapes != shapes_) return Invalid("its ", name(), " has other tensors than the model");
  if (const auto trained_on = counters.find(prefix_ + kFixedFingerprint);
      trained_on != counters.end() && trained_on->second != fixed_fingerprint_) {
    return Invalid(
        "its ", name(),
        " was trained on other base weights than those that the spec's files hold now; "
        "put those back, or carry it over to the new ones with init_from and a new output");
  }
  for (const auto& [kind, flat] : Buffers()) {
    if (saved.updates == 0 && kind.starts_with("exp_avg")) {
      flat.zero_();
      continue;
    }
    // An average that is new to the run starts as a copy.
    const std::string source = kind == "ema" && !saved.tensors.contains(kind) ? "weights" : kind;
    for (const Slice& slice : module_.slices()) {
      VT_RETURN_IF_ERROR(saved.Read(source, slice.named.name, slice.begin, slice.In(flat)));
    }
  }
  for (const auto& [name, buffer] : ModelBuffers()) {
    VT_RETURN_IF_ERROR(saved.Read(checkpoint::kBuffers, name, 0, buffer.value.view(-1)));
  }
  module_.Invalidate();
  updates_ = saved.updates;
  first_step_ = saved.first_step;
  if (loss_scale_ && counters.contains(prefix_ + kLossScale)) {
    loss_scale_ = {counters.at(prefix_ + kLossScale),
                   static_cast<int64_t>(counters.at(prefix_ + kCleanSteps))};
  }
  for (const auto& [metric, decay] : part_.running_mean_decays) {
    const auto mean = counters.find(RunningMeanCounter(metric));
    running_means_[metric] = mean == counters.end() ? 0 : mean->second;
  }
  return absl::OkStatus();
}

PartState::Numbers PartState::Counters() const {
  Numbers counters;
  if (fixed_fingerprint_) counters[prefix_ + kFixedFingerprint] = *fixed_fingerprint_;
  if (loss_scale_) {
    counters[prefix_ + kLossScale] = loss_scale_->value;
    counters[prefix_ + kCleanSteps] = static_cast<double>(loss_scale_->clean_steps);
  }
  for (const auto& [metric, mean] : running_means_) counters[RunningMeanCounter(metric)] = mean;
  return counters;
}

void PartState::Update(int64_t step, double scaled_norm, Numbers& metrics) {
  const double norm = scaled_norm / loss_scale();
  const double limit = part_.optimizer.clip_norm();
  const double factor = (limit > 0 ? optim::ClippingFactor(norm, limit) : 1) / loss_scale();
  const int64_t total_updates =
      part_.updates_until(total_steps_) - part_.updates_until(first_step_);
  const double rate = ScheduleOf(part_.optimizer, total_updates).Rate(++updates_);
  adamw_.Update(updates_, rate, factor,
                {ema_, step <= ema_options_.start_step() ? 1 : 1 - ema_options_.decay()});
  module_.Invalidate();
  for (const auto& [metric, decay] : part_.running_mean_decays) {
    running_means_[metric] = std::lerp(metrics.at(metric), running_means_[metric], decay);
  }
  metrics[prefix_ + "grad_norm"] = norm;
  metrics[prefix_ + "lr"] = rate;
  if (!loss_scale_) return;
  metrics[prefix_ + kLossScale] = loss_scale_->value;
  loss_scale_->NoteCleanStep();
}

bool PartState::Skip(bool overflowed, Numbers& metrics) {
  if (loss_scale_) metrics[prefix_ + kLossScale] = loss_scale_->value;
  return !overflowed || (loss_scale_ && loss_scale_->Lower());
}

void PartState::SwapEma() {
  constexpr int64_t kPieceValues = 1 << 24;
  for (int64_t begin = 0; begin < ema_.numel(); begin += kPieceValues) {
    const at::Tensor live = module_.master().slice(0, begin, begin + kPieceValues);
    const at::Tensor average = ema_.slice(0, begin, begin + kPieceValues);
    const at::Tensor held = live.clone();
    live.copy_(average);
    average.copy_(held);
  }
  module_.Invalidate();
}

NamedTensors PartState::Buffers() const {
  NamedTensors buffers{{"weights", module_.master()},
                       {"exp_avg", adamw_.first_moment()},
                       {"exp_avg_sq", adamw_.second_moment()}};
  if (ema_.defined()) buffers["ema"] = ema_;
  return buffers;
}

checkpoint::Snapshot::Part PartState::Describe(const NamedTensors& buffers) const {
  checkpoint::Snapshot::Part part{updates_, shapes_, {}, first_step_};
  for (const auto& [kind, flat] : buffers) {
    NamedTensors& tensors = part.tensors[kind];
    for (const Slice& slice : module_.slices()) {
      const nn::Parameter& parameter = *slice.named.parameter;
      if (slice.count == parameter.size()) {
        tensors[slice.named.name] = slice.In(flat).view(parameter.shape);
      } else {
        tensors[checkpoint::SliceName(slice.named.name, slice.begin)] = slice.In(flat);
      }
    }
  }
  for (const auto& [name, buffer] : ModelBuffers()) {
    part.tensors[checkpoint::kBuffers][name] =
        buffer.value.to(at::kCPU, buffer.type, /*non_blocking=*/false, /*copy=*/true);
  }
  return part;
}

}  // namespace vtrain::engine
