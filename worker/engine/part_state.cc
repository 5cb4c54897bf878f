#include "worker/engine/part_state.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/pattern.h"
#include "common/progress.h"
#include "common/status.h"
#include "worker/optim/schedule.h"

namespace vtrain::engine {
namespace {

using Slice = parallel::ShardedModule::Slice;

optim::Schedule ScheduleOf(const v1::Optimizer& options, int64_t total_steps) {
  using Decay = optim::Schedule::Decay;
  Decay decay = options.schedule() == v1::SCHEDULE_LINEAR ? Decay::kLinear : Decay::kNone;
  if (options.schedule() == v1::SCHEDULE_COSINE) decay = Decay::kCosine;
  const int64_t warmup = options.warmup_steps() +
                         std::llround(options.warmup_ratio() * static_cast<double>(total_steps));
  return {options.lr(), decay, warmup, total_steps, options.min_lr()};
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

}  // namespace

PartState::PartState(const Part& part, parallel::ShardedModule& module, v1::Ema ema,
                     int64_t total_steps)
    : name_(part.name),
      shapes_(part.Shapes()),
      module_(module),
      adamw_(module.master(), module.gradients(), RangesOf(part.optimizer, module.slices()),
             {part.optimizer.beta1(), part.optimizer.beta2(), part.optimizer.eps(),
              part.optimizer.offload()}),
      options_(part.optimizer),
      total_steps_(total_steps),
      ema_options_(std::move(ema)) {
  if (ema_options_.decay() > 0) ema_ = at::zeros_like(module.master());
}

void PartState::Initialize(const NamedTensors& weights, RandomKey key, int64_t step) {
  for (const Slice& slice : module_.slices()) {
    progress::Tick();
    const auto given = weights.find(slice.named.name);
    const at::Tensor whole =
        given != weights.end() ? given->second : nn::InitialValue(slice.named, key);
    slice.In(module_.master()).copy_(whole.flatten().narrow(0, slice.begin, slice.count));
  }
  module_.Invalidate();
  adamw_.first_moment().zero_();
  adamw_.second_moment().zero_();
  if (ema_.defined()) ema_.copy_(module_.master());
  updates_ = 0;
  first_step_ = step;
}

absl::Status PartState::Restore(const checkpoint::Snapshot::Part& saved) {
  if (saved.shapes != shapes_) return Invalid("its ", name_, " has other tensors than the model");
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
  module_.Invalidate();
  updates_ = saved.updates;
  first_step_ = saved.first_step;
  return absl::OkStatus();
}

double PartState::Update(int64_t step, double gradient_norm, double loss_scale) {
  const double limit = options_.clip_norm();
  const double factor = (limit > 0 ? optim::ClippingFactor(gradient_norm, limit) : 1) / loss_scale;
  if (factor != 1) module_.gradients().mul_(factor);
  const double rate = ScheduleOf(options_, total_steps_ - first_step_).Rate(++updates_);
  adamw_.Update(updates_, rate);
  module_.Invalidate();
  if (ema_.defined()) {
    ema_.lerp_(module_.master(), step <= ema_options_.start_step() ? 1 : 1 - ema_options_.decay());
  }
  return rate;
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
  return part;
}

}  // namespace vtrain::engine
