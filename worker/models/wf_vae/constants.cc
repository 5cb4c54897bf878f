#include "worker/models/wf_vae/constants.h"

#include <array>
#include <bit>
#include <vector>

#include "worker/models/wf_vae/haar.h"

namespace vtrain::models::wf_vae {
namespace {

at::Tensor Floats(const std::vector<double>& values, at::IntArrayRef shape) {
  return at::tensor(values, at::device(at::kCPU).dtype(at::kFloat)).view(shape);
}

// The sign flips along each axis whose bit is set in `high`; the last axis has the lowest bit.
at::Tensor Kernel(unsigned high, double gain, at::IntArrayRef shape) {
  std::vector<double> taps(c10::multiply_integers(shape));
  for (unsigned tap = 0; tap < taps.size(); ++tap) {
    taps[tap] = std::popcount(tap & high) % 2 == 0 ? gain : -gain;
  }
  return Floats(taps, shape);
}

void Add2d(const std::string& module, NamedTensors& all) {
  constexpr std::array kNames{"aa", "da", "ad", "dd"};
  for (unsigned high = 0; high < kNames.size(); ++high) {
    all[module + "." + kNames[high]] = Kernel(high, kHaar2dGain, {1, 1, 2, 2});
  }
}

// The encoder keeps its kernels as frozen convolutions, and the decoder as buffers.
void Add3d(const std::string& module, NamedTensors& all) {
  constexpr std::array kNames{"h", "g", "hh", "gh", "h_v", "g_v", "hh_v", "gh_v"};
  const char* suffix = module.starts_with("encoder") ? "_conv.conv.weight" : "";
  for (unsigned high = 0; high < kNames.size(); ++high) {
    all[module + "." + kNames[high] + suffix] = Kernel(high, kHaar3dGain, {1, 1, 2, 2, 2});
  }
}

}  // namespace

bool IsConstant(const std::string& name) {
  return name == "shift" || name == "scale" || name.starts_with("encoder.wavelet_") ||
         name.starts_with("decoder.inverse_wavelet_");
}

NamedTensors Constants(const VaeConfig& config) {
  NamedTensors all;
  const auto add_l1 = config.temporal_l1 ? Add3d : Add2d;
  add_l1("encoder.wavelet_transform_l1", all);
  add_l1("decoder.inverse_wavelet_transform_l1", all);
  Add3d("encoder.wavelet_transform_l2", all);
  Add3d("decoder.inverse_wavelet_transform_l2", all);
  const nlohmann::json& carried = config.carried;
  // MindSpeed-MM builds the outermost pair only for inference, and misspells one.
  if (!config.mindspeed || !carried.value("training", false)) {
    Add3d(config.mindspeed ? "encoder.wavelet_tranform_in" : "encoder.wavelet_transform_in", all);
    Add3d("decoder.inverse_wavelet_transform_out", all);
  }
  if (!config.mindspeed) return all;
  const bool given = carried.contains("shift") && carried.contains("scale");
  for (const auto& [key, otherwise] : {std::pair{"shift", 0.0}, {"scale", 0.18215}}) {
    all[key] = Floats(given ? carried[key].get<std::vector<double>>() : std::vector(8, otherwise),
                      {1, -1, 1, 1, 1});
  }
  return all;
}

}  // namespace vtrain::models::wf_vae
