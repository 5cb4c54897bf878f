#include "worker/recipes/show_how_to/checkpoint_file.h"

#include <cmath>

#include "worker/checkpoint/prefixes.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/diffusion/objective.h"

namespace vtrain::recipes::show_how_to {
namespace {

using engine::NamedTensors;

NamedTensors Unwrapped(NamedTensors tensors) {
  NamedTensors inner = checkpoint::TakeUnder(tensors, "state_dict.");
  if (!inner.empty()) tensors = std::move(inner);
  // DynamiCrafter's first release has another name for it.
  const std::string unet = kUnetPrefix;
  checkpoint::PutUnder(tensors, unet + "fps_embedding.",
                       checkpoint::TakeUnder(tensors, unet + "framestride_embed."));
  return tensors;
}

}  // namespace

absl::StatusOr<NamedTensors> ReadWhole(const std::string& source,
                                       const engine::Cancelled& cancelled) {
  VT_ASSIGN_OR_RETURN(const NamedTensors stored, checkpoint::ReadWeights(source, cancelled));
  const NamedTensors all = Unwrapped(stored);
  NamedTensors rest = all;
  if (!checkpoint::AnyUnder(all, kUnetPrefix)) {
    return Invalid("is not ShowHowTo's or DynamiCrafter's, which have tensors under '", kUnetPrefix,
                   "'");
  }
  for (const char* prefix :
       {kUnetPrefix, kVaePrefix, kTextPrefix, kImagePrefix, kResamplerPrefix}) {
    checkpoint::TakeUnder(rest, prefix);
  }
  for (const auto& [name, table] : ScheduleTables({})) rest.erase(name);
  if (rest.empty()) return all;
  return Invalid("has '", rest.begin()->first,
                 "', which neither ShowHowTo nor DynamiCrafter at 256x256 has");
}

Importer ImporterOf(const char* prefix, Importer import) {
  return [prefix, import = std::move(import)](NamedTensors published) {
    NamedTensors all = Unwrapped(std::move(published));
    return import(checkpoint::AnyUnder(all, prefix) ? checkpoint::TakeUnder(all, prefix) : all);
  };
}

NamedTensors ScheduleTables(const v1::Ddpm& ddpm) {
  constexpr int64_t kCount = vtrain::diffusion::kTimesteps;
  const double power = ddpm.beta_schedule() == v1::BETA_SCHEDULE_SCALED_LINEAR ? 2 : 1;
  const at::Tensor beta =
      at::linspace(std::pow(ddpm.beta_start(), 1 / power), std::pow(ddpm.beta_end(), 1 / power),
                   kCount, at::device(at::kCPU).dtype(at::kDouble))
          .pow(power);
  const at::Tensor kept = (1 - beta).cumprod(0), lost = 1 - kept;
  const at::Tensor before = at::constant_pad_nd(kept, {1, -1}, 1);
  const at::Tensor variance = beta * (1 - before) / lost;
  NamedTensors tables{{"betas", beta},
                      {"alphas_cumprod", kept},
                      {"alphas_cumprod_prev", before},
                      {"sqrt_alphas_cumprod", kept.sqrt()},
                      {"sqrt_one_minus_alphas_cumprod", lost.sqrt()},
                      {"log_one_minus_alphas_cumprod", lost.log()},
                      {"sqrt_recip_alphas_cumprod", kept.rsqrt()},
                      {"sqrt_recipm1_alphas_cumprod", (lost / kept).sqrt()},
                      {"posterior_variance", variance},
                      {"posterior_log_variance_clipped", variance.clamp_min(1e-20).log()},
                      {"posterior_mean_coef1", beta * before.sqrt() / lost},
                      {"posterior_mean_coef2", (1 - before) * (1 - beta).sqrt() / lost}};
  for (auto& [name, table] : tables) table = table.to(at::kFloat);
  return tables;
}

}  // namespace vtrain::recipes::show_how_to
