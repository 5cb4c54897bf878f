#include "worker/models/registry.h"

#include <stdexcept>
#include <vector>

#include "worker/models/dc_ae/autoencoder.h"
#include "worker/models/hunyuan/vae.h"
#include "worker/models/wan/vae.h"
#include "worker/models/wf_vae/vae.h"

namespace vtrain::models {
namespace {

const std::vector<AutoencoderArchitecture>& All() {
  static const std::vector<AutoencoderArchitecture> all = {
      {"dc_ae", "DCAE", &dc_ae::CreateAutoencoder},
      {"hunyuan", "AutoencoderKLHunyuanVideo", &hunyuan::CreateVae, "AutoencoderKLCausal3D"},
      {"wan", "AutoencoderKLWan", &wan::CreateVae},
      {"wf_vae", "WFVAEModel", &wf_vae::CreateVae},
  };
  return all;
}

const AutoencoderArchitecture& Find(std::string AutoencoderArchitecture::* field,
                                    std::string_view wanted) {
  std::string known;
  for (const AutoencoderArchitecture& architecture : All()) {
    if (architecture.*field == wanted) return architecture;
    known += (known.empty() ? "" : ", ") + architecture.*field;
  }
  throw std::invalid_argument("'" + std::string(wanted) +
                              "' is not an autoencoder that vtrain has; it has " + known);
}

}  // namespace

const AutoencoderArchitecture& AutoencoderNamed(std::string_view name) {
  return Find(&AutoencoderArchitecture::name, name);
}

const AutoencoderArchitecture& AutoencoderOfClass(std::string_view diffusers_class) {
  for (const AutoencoderArchitecture& architecture : All()) {
    if (architecture.original_class == diffusers_class) return architecture;
  }
  return Find(&AutoencoderArchitecture::diffusers_class, diffusers_class);
}

}  // namespace vtrain::models
