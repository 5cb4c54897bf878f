#include "worker/engine/part_state.h"

#include "common/status.h"
#include "worker/checkpoint/tensor_match.h"

namespace vtrain::engine {
namespace {

optim::Schedule::Decay DecayOf(v1::Schedule schedule) {
  if (schedule == v1::SCHEDULE_LINEAR) return optim::Schedule::Decay::kLinear;
  if (schedule == v1::SCHEDULE_COSINE) return optim::Schedule::Decay::kCosine;
  return optim::Schedule::Decay::kNone;
}

}  // namespace

PartState::PartState(const Part& part, const parallel::FlatParameters& parameters,
                     int64_t total_steps)
    : name_(part.name),
      parameters_(parameters),
      adamw_(parameters.values(), parameters.gradients(),
             {part.optimizer.beta1(), part.optimizer.beta2(), part.optimizer.eps(),
              part.optimizer.weight_decay()}),
      schedule_{part.optimizer.lr(), DecayOf(part.optimizer.schedule()),
                part.optimizer.warmup_steps(), total_steps},
      clip_norm_(part.optimizer.clip_norm()) {}

double PartState::Update(double gradient_norm) {
  if (clip_norm_ > 0) optim::ClipGradients(parameters_.gradients(), gradient_norm, clip_norm_);
  const double rate = schedule_.Rate(++updates_);
  adamw_.Update(updates_, rate);
  return rate;
}

checkpoint::Snapshot::Part PartState::Snapshot() const {
  return {updates_,
          {{"weights", parameters_.Split(parameters_.values())},
           {"exp_avg", parameters_.Split(adamw_.first_moment())},
           {"exp_avg_sq", parameters_.Split(adamw_.second_moment())}}};
}

absl::Status PartState::Restore(const checkpoint::Snapshot::Part& saved) {
  for (const auto& [kind, live] : Snapshot().tensors) {
    if (!saved.tensors.contains(kind)) return Damaged("it has no ", kind, " for ", name_);
    VT_RETURN_IF_ERROR(checkpoint::CopyMatching(saved.tensors.at(kind), live));
  }
  updates_ = saved.updates;
  return absl::OkStatus();
}

}  // namespace vtrain::engine
