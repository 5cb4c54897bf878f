#include "worker/models/registry.h"

#include <stdexcept>
#include <vector>

#include "worker/models/dc_ae/autoencoder.h"
#include "worker/models/hunyuan/vae.h"
#include "worker/models/sd_vae/vae.h"
#include "worker/models/wan/transformer.h"
#include "worker/models/wan/vae.h"
#include "worker/models/wf_vae/vae.h"

namespace vtrain::models {
namespace {

const std::vector<AutoencoderArchitecture>& Autoencoders() {
  static const std::vector<AutoencoderArchitecture> all = {
      {"dc_ae", "DCAE", &dc_ae::CreateAutoencoder},
      {"hunyuan", "AutoencoderKLHunyuanVideo", &hunyuan::CreateVae, "AutoencoderKLCausal3D"},
      {"sd_vae", "AutoencoderKL", &sd_vae::CreateVae},
      {"wan", "AutoencoderKLWan", &wan::CreateVae},
      {"wf_vae", "WFVAEModel", &wf_vae::CreateVae},
  };
  return all;
}

const std::vector<DenoiserArchitecture>& Denoisers() {
  static const std::vector<DenoiserArchitecture> all = {
      {"wan_transformer", "WanTransformer3DModel", &wan::CreateTransformer, "WanModel"},
  };
  return all;
}

template <typename Architecture>
const Architecture& Find(const std::vector<Architecture>& all, const char* kind,
                         std::string Architecture::* field, std::string_view wanted) {
  const bool by_class = field == &Architecture::diffusers_class;
  std::string known;
  for (const Architecture& architecture : all) {
    if (architecture.*field == wanted || (by_class && architecture.original_class == wanted)) {
      return architecture;
    }
    known += (known.empty() ? "" : ", ") + architecture.*field;
  }
  throw std::invalid_argument("'" + std::string(wanted) + "' is not " + kind +
                              " that vtrain has; it has " + known);
}

}  // namespace

const AutoencoderArchitecture& AutoencoderNamed(std::string_view name) {
  return Find(Autoencoders(), "an autoencoder", &AutoencoderArchitecture::name, name);
}

const AutoencoderArchitecture& AutoencoderOfClass(std::string_view diffusers_class) {
  return Find(Autoencoders(), "an autoencoder", &AutoencoderArchitecture::diffusers_class,
              diffusers_class);
}

const DenoiserArchitecture& DenoiserNamed(std::string_view name) {
  return Find(Denoisers(), "a denoiser", &DenoiserArchitecture::name, name);
}

const DenoiserArchitecture& DenoiserOfClass(std::string_view diffusers_class) {
  return Find(Denoisers(), "a denoiser", &DenoiserArchitecture::diffusers_class, diffusers_class);
}

}  // namespace vtrain::models
