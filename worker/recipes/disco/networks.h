// From a spec to DisCo's networks, without their weights.
#pragma once

#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/lora/lora.h"
#include "worker/models/unet/disco.h"
#include "worker/recipes/disco/reference_encoder.h"
#include "worker/recipes/encoders/latents.h"

namespace vtrain::recipes::disco {

using models::unet::Disco;

struct Networks {
  // Fills in the spec, and refuses networks or sizes that do not fit each other.
  static absl::StatusOr<Networks> Create(v1::JobSpec& spec, const v1::JobSpec* resumed);

  std::unique_ptr<Latents> latents;
  std::unique_ptr<ReferenceEncoder> reference;
  std::unique_ptr<Disco> model;
  checkpoint::NamedShapes shapes;  // The model's, without a LoRA's.
  std::optional<lora::Adapters> adapters;
};

}  // namespace vtrain::recipes::disco
