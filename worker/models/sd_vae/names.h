// The spellings of the VAE's tensors: diffusers' own, which the parameters have, its older one for
// the attention, and that of the latent diffusion code (LDM). Unknown names stay as they are.
#pragma once

#include "worker/models/sd_vae/config.h"
#include "worker/models/video_autoencoder.h"

namespace vtrain::models::sd_vae {

// From any of the three. Of a whole LDM checkpoint, only `first_stage_model` is taken, and the
// training state that LDM saves with an autoencoder is dropped.
NamedTensors ToOwnNames(const VaeConfig& config, const NamedTensors& published);

// As diffusers 0.14 has them.
NamedTensors ToOlderNames(const VaeConfig& config, const NamedTensors& own);

// Without `first_stage_model.` in front.
NamedTensors ToLdmNames(const VaeConfig& config, const NamedTensors& own);

}  // namespace vtrain::models::sd_vae
