#include "worker/recipes/autoencoder/adversary.h"

#include <algorithm>
#include <limits>
#include <string>
#include <vector>

#include <absl/strings/str_join.h>
#include <torch/csrc/autograd/autograd.h>

#include "common/status.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/recipes/autoencoder/loss.h"

namespace vtrain::recipes::autoencoder {
namespace {

using torch::autograd::grad;

constexpr const char* kLoss = "discriminator/loss";
constexpr const char* kRealLogits = "discriminator/logits_real";
constexpr const char* kFakeLogits = "discriminator/logits_fake";
constexpr const char* kPenalty = "discriminator/penalty";
constexpr const char* kLecam = "discriminator/lecam";

at::Tensor GanLoss(v1::GanLoss kind, const at::Tensor& real, const at::Tensor& fake) {
  const auto cost = [&](const at::Tensor& wrongness) {
    if (kind == v1::GAN_LOSS_HINGE) return at::relu(1 + wrongness).mean();
    return (kind == v1::GAN_LOSS_VANILLA ? at::softplus(wrongness) : wrongness).mean();
  };
  return (cost(-real) + cost(fake)) / 2;
}

// The norm of the gradient at `weight` that follows from `gradient` at `output`. Only the layers
// between the two run.
at::Tensor NormAt(const at::Tensor& weight, const at::Tensor& output, const at::Tensor& gradient) {
  // At length one, it neither overflows fp16 nor vanishes in it.
  const at::Tensor length = gradient.norm().clamp_min(std::numeric_limits<float>::min());
  const at::Tensor at_weight =
      grad({output}, {weight}, {gradient / length}, /*retain_graph=*/true).front();
  return at_weight.to(at::kFloat).norm() * length;
}

// Trainers keep the discriminator inside their loss module, inside their checkpoint.
absl::StatusOr<std::string> FindEntry(const engine::NamedTensors& all) {
  constexpr std::string_view kFirst = "main.0.weight";
  std::vector<std::string> entries;
  for (const auto& [name, tensor] : all) {
    if (name == kFirst) return "";
    if (name.ends_with(absl::StrCat(".", kFirst))) {
      entries.push_back(name.substr(0, name.size() - kFirst.size() - 1));
    }
  }
  if (entries.empty()) return Invalid("holds no discriminator: no tensor is named ", kFirst);
  if (entries.size() > 1) return Invalid("set 'entry' to one of ", absl::StrJoin(entries, ", "));
  return entries.front();
}

}  // namespace

Adversary::Adversary(v1::Discriminator options, at::ScalarType type)
    : options_(std::move(options)),
      type_(type),
      network_({options_.layers(), options_.width(), options_.dropout()}) {}

engine::Part Adversary::Part() {
  engine::Part part{.name = kPart,
                    .module = &network_,
                    .optimizer = options_.optimizer(),
                    .optimizer_key = absl::StrCat(kKey, ".optimizer"),
                    .auxiliary = true,
                    .updates_until = [this](int64_t step) { return UpdatesUntil(step); }};
  if (options_.lecam_weight() > 0) {
    const double decay = options_.has_lecam_decay() ? options_.lecam_decay() : 0.999;
    part.running_mean_decays = {{kRealLogits, decay}, {kFakeLogits, decay}};
  }
  return part;
}

absl::StatusOr<engine::NamedTensors> Adversary::ReadWeights(
    const engine::Recipe::Cancelled& cancelled) {
  const auto read = [&]() -> absl::StatusOr<engine::NamedTensors> {
    VT_ASSIGN_OR_RETURN(auto tensors, checkpoint::ReadWeights(options_.from(), cancelled));
    if (!options_.entry().empty()) {
      VT_ASSIGN_OR_RETURN(tensors, checkpoint::SelectEntry(tensors, options_.entry()));
    }
    VT_ASSIGN_OR_RETURN(const std::string entry, FindEntry(tensors));
    if (!entry.empty()) {
      VT_ASSIGN_OR_RETURN(tensors, checkpoint::SelectEntry(tensors, entry));
    }
    tensors = network_.Import(tensors);
    VT_RETURN_IF_ERROR(checkpoint::CheckMatch(tensors, engine::ShapesOf(network_)));
    return tensors;
  };
  return About(absl::StrCat(kKey, ".from"), read());
}

int64_t Adversary::UpdatesUntil(int64_t step) const {
  const int64_t before = std::max(options_.start_step() - 1, 0);
  return std::max<int64_t>(0, alternates() ? step / 2 - before / 2 : step - before);
}

bool Adversary::Judges(int64_t step) const {
  return step >= std::max(options_.start_step(), options_.generator_start_step());
}

double Adversary::penalty_weight() const {
  if (options_.has_penalty_weight()) return options_.penalty_weight();
  return options_.loss() == v1::GAN_LOSS_WGAN_GP ? 10 : 0;
}

engine::Phase Adversary::Phase() const {
  engine::Phase phase{"discriminate", kPart, {kLoss, kRealLogits, kFakeLogits}};
  if (alternates()) phase.metrics.emplace_back("loss");
  if (penalty_weight() > 0) phase.metrics.emplace_back(kPenalty);
  if (options_.lecam_weight() > 0) phase.metrics.emplace_back(kLecam);
  return phase;
}

Adversary::Term Adversary::Judge(int64_t step, const at::Tensor& reconstruction,
                                 const at::Tensor& nll, const at::Tensor& last_layer) {
  const at::Tensor input = reconstruction.detach().requires_grad_();
  const at::Tensor logits = Logits(input);
  const bool needed_again = IsTrained(step);
  if (needed_again) shown_logits_ = logits;
  // Of the sum, since the mean's gradients would vanish in fp16.
  const at::Tensor gradient =
      grad({logits.sum()}, {input}, {}, /*retain_graph=*/needed_again).front() / -logits.numel();
  Term term{WithGradient(-logits.detach().mean(), reconstruction, gradient),
            at::full({}, options_.weight(), nll.options())};
  if (!options_.adaptive()) return term;
  const at::Tensor of_nll = grad({nll}, {reconstruction}, {}, /*retain_graph=*/true).front();
  const at::Tensor ratio = NormAt(last_layer, reconstruction, of_nll) /
                           (NormAt(last_layer, reconstruction, gradient) + 1e-4);
  term.weight *= ratio.clamp(0, 1e4);
  return term;
}

at::Tensor Adversary::GradientPenalty(const engine::LossInputs& inputs, const at::Tensor& video,
                                      const at::Tensor& reconstruction) const {
  const at::Tensor mix =
      inputs.UniformLike(video.new_empty({video.size(0), 1, 1, 1, 1}), "penalty");
  const at::Tensor between = at::lerp(reconstruction, video, mix).requires_grad_();
  // In fp32: a norm's second derivative overflows fp16 at any loss scale.
  const at::Tensor slope =
      grad({network_(between).sum()}, {between}, {}, /*retain_graph=*/true, /*create_graph=*/true)
          .front();
  return (at::linalg_vector_norm(slope.flatten(1), 2, 1) - 1).square().mean();
}

engine::Loss Adversary::Loss(const engine::LossInputs& inputs, const at::Tensor& video) {
  const at::Tensor reconstruction = std::exchange(shown_, {});
  // Apart, so that each is normalised by its own statistics.
  const at::Tensor real = Logits(video);
  const at::Tensor fake =
      shown_logits_.defined() ? std::exchange(shown_logits_, {}) : Logits(reconstruction);
  engine::NamedTensors metrics{{kRealLogits, real.mean()}, {kFakeLogits, fake.mean()}};
  at::Tensor loss = GanLoss(options_.loss(), real, fake);
  if (penalty_weight() > 0) {
    metrics[kPenalty] = GradientPenalty(inputs, video, reconstruction);
    loss = loss + penalty_weight() * metrics[kPenalty];
  }
  if (options_.lecam_weight() > 0) {
    metrics[kLecam] = at::relu(real.mean() - inputs.running_means.at(kFakeLogits)).square() +
                      at::relu(inputs.running_means.at(kRealLogits) - fake.mean()).square();
    loss = loss + options_.lecam_weight() * metrics[kLecam];
  }
  metrics[kLoss] = options_.loss_factor() * loss;
  for (auto& [name, value] : metrics) value = value * video.size(0) / inputs.totals.at("clips");
  if (alternates()) metrics["loss"] = metrics[kLoss];
  return {metrics[kLoss], metrics};
}

}  // namespace vtrain::recipes::autoencoder
