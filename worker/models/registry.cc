#include "worker/models/registry.h"

#include <stdexcept>
#include <vector>

#include "worker/models/wan/vae.h"
#include "worker/models/wf_vae/vae.h"

namespace vtrain::models {
namespace {

const AutoencoderArchitecture& Find(std::string AutoencoderArchitecture::* field,
                                    std::string_view wanted) {
  static const std::vector<AutoencoderArchitecture> all = {
      {"wan", "AutoencoderKLWan", &wan::CreateVae},
      {"wf_vae", "WFVAEModel", &wf_vae::CreateVae},
  };
  std::string known;
  for (const AutoencoderArchitecture& architecture : all) {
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
  return Find(&AutoencoderArchitecture::diffusers_class, diffusers_class);
}

}  // namespace vtrain::models
