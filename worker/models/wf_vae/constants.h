// The tensors in WF-VAE's files that are no parameters: Haar kernels, and MindSpeed-MM's scaling.
#pragma once

#include <string>

#include "worker/models/video_autoencoder.h"
#include "worker/models/wf_vae/config.h"

namespace vtrain::models::wf_vae {

bool IsConstant(const std::string& name);

// Those that the implementation for which `config` is written expects, as CPU floats.
NamedTensors Constants(const VaeConfig& config);

}  // namespace vtrain::models::wf_vae
