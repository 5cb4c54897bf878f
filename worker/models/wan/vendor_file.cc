#include "worker/models/wan/vendor_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <regex>
#include <utility>
#include <vector>

namespace vtrain::models::wan {
namespace {

using nlohmann::json;

constexpr std::array kMean21{-0.7571, -0.7089, -0.9113, 0.1075,  -0.1745, 0.9653,
                             -0.1517, 1.5508,  0.4134,  -0.0715, 0.5517,  -0.3632,
                             -0.1922, -0.9497, 0.2503,  -0.2921};
constexpr std::array kDeviation21{2.8184, 1.4541, 2.3275, 2.6558, 1.2196, 1.7708, 2.6052, 2.0743,
                                  3.2687, 2.1526, 2.8652, 1.5579, 1.6382, 1.1253, 2.8251, 1.9160};
constexpr std::array kMean22{
    -0.2289, -0.0052, -0.1323, -0.2339, -0.2799, 0.0174,  0.1838,  0.1557,  -0.1382, 0.0542,
    0.2813,  0.0891,  0.1570,  -0.0098, 0.0375,  -0.1825, -0.2246, -0.1207, -0.0698, 0.5109,
    0.2665,  -0.2108, -0.2158, 0.2502,  -0.2055, -0.0322, 0.1109,  0.1567,  -0.0729, 0.0899,
    -0.2799, -0.1230, -0.0313, -0.1649, 0.0117,  0.0723,  -0.2839, -0.2083, -0.0520, 0.3748,
    0.0152,  0.1957,  0.1433,  -0.2944, 0.3573,  -0.0548, -0.1681, -0.0667};
constexpr std::array kDeviation22{
    0.4765, 1.0364, 0.4514, 1.1677, 0.5313, 0.4990, 0.4818, 0.5013, 0.8158, 1.0344, 0.5894, 1.0901,
    0.6885, 0.6165, 0.8454, 0.4978, 0.5759, 0.3523, 0.7135, 0.6804, 0.5833, 1.4146, 0.8986, 0.5659,
    0.7069, 0.5338, 0.4889, 0.4917, 0.4069, 0.4999, 0.6866, 0.4093, 0.5709, 0.6065, 0.6415, 0.4944,
    0.5726, 1.2042, 0.5458, 1.6887, 0.3971, 1.0600, 0.3943, 0.5537, 0.5444, 0.4089, 0.7468, 0.7744};

json Wan22() {
  return {{"base_dim", 160},
          {"decoder_base_dim", 256},
          {"z_dim", 48},
          {"is_residual", true},
          {"patch_size", 2}};
}

// Wan 2.1 numbers the decoder's blocks in one list.
std::string WithDecoderLevel(const std::string& name, const VaeConfig& config) {
  static const std::regex flat(
      R"(decoder\.upsamples\.(\d{1,6})\.((residual|shortcut|resample|time_conv)\..*))");
  std::smatch parts;
  if (!std::regex_match(name, parts, flat)) return name;
  const auto [level, place] = std::div(std::stol(parts[1]), config.num_res_blocks + 2);
  const std::string block =
      place > config.num_res_blocks ? "upsamplers.0" : "resnets." + std::to_string(place);
  return "decoder.up_blocks." + std::to_string(level) + "." + block + "." + parts[2].str();
}

std::string Renamed(const std::string& vendor_name, const VaeConfig& config) {
  static const std::vector<std::pair<std::regex, const char*>> rules = {
      {std::regex(R"(^conv1\.)"), "quant_conv."},
      {std::regex(R"(^conv2\.)"), "post_quant_conv."},
      {std::regex(R"(^(encoder|decoder)\.conv1\.)"), "$1.conv_in."},
      {std::regex(R"(\.head\.0\.)"), ".norm_out."},
      {std::regex(R"(\.head\.2\.)"), ".conv_out."},
      {std::regex(R"(\.middle\.0\.)"), ".mid_block.resnets.0."},
      {std::regex(R"(\.middle\.1\.)"), ".mid_block.attentions.0."},
      {std::regex(R"(\.middle\.2\.)"), ".mid_block.resnets.1."},
      {std::regex(R"(coder\.(down|up)samples\.)"), "coder.$1_blocks."},
      {std::regex(R"(\.(down|up)samples\.\d+\.(resample|time_conv)\.)"), ".$1sampler.$2."},
      {std::regex(R"(\.(down|up)samples\.)"), ".resnets."},
      {std::regex(R"(\.residual\.0\.)"), ".norm1."},
      {std::regex(R"(\.residual\.2\.)"), ".conv1."},
      {std::regex(R"(\.residual\.3\.)"), ".norm2."},
      {std::regex(R"(\.residual\.6\.)"), ".conv2."},
      {std::regex(R"(\.shortcut\.)"), ".conv_shortcut."},
  };
  constexpr size_t kLongestName = 100;  // std::regex recurses for each character.
  if (vendor_name.size() > kLongestName) return vendor_name;
  std::string name = WithDecoderLevel(vendor_name, config);
  for (const auto& [pattern, replacement] : rules)
    name = std::regex_replace(name, pattern, replacement);
  return name;
}

// Reads sizes off the tensors under a prefix.
struct Sizes {
  // 0 if there is no such tensor.
  int64_t operator()(const std::string& name, int64_t dim = 0) const {
    const auto found = tensors.find(prefix + name);
    return found == tensors.end() || found->second.dim() <= dim ? 0 : found->second.size(dim);
  }

  const NamedTensors& tensors;
  std::string prefix;
};

// Follows the encoder: each level is some residual blocks, and all but the last a downsampler.
void ReadLevels(const Sizes& size, VaeConfig& config) {
  config.dim_mult.clear();
  config.temperal_downsample.clear();
  for (size_t level = 0, flat = 0;; ++level) {
    const auto block = [&](size_t i) {
      return "encoder.downsamples." +
             (config.is_residual ? std::to_string(level) + ".downsamples." + std::to_string(i)
                                 : std::to_string(flat + i));
    };
    size_t count = 0;
    while (size(block(count) + ".residual.2.weight") > 0) ++count;
    config.num_res_blocks = count;
    config.dim_mult.push_back(size(block(0) + ".residual.2.weight") / config.base_dim);
    if (size(block(count) + ".resample.1.weight") == 0) return;
    config.temperal_downsample.push_back(size(block(count) + ".time_conv.weight") > 0);
    flat += count + 1;
  }
}

}  // namespace

NamedTensors FromVendorNames(const NamedTensors& tensors, const VaeConfig& config) {
  NamedTensors renamed;
  for (const auto& [name, tensor] : tensors) {
    const std::string ours = Renamed(name, config);
    renamed[tensors.contains(ours) ? name : ours] = tensor;
  }
  return renamed;
}

std::optional<json> ConfigOfVendorTensors(const NamedTensors& tensors) {
  constexpr std::string_view kSign = "encoder.head.0.gamma";
  const auto sign =
      std::ranges::find_if(tensors, [&](const auto& e) { return e.first.ends_with(kSign); });
  if (sign == tensors.end()) return std::nullopt;
  const Sizes size{tensors, sign->first.substr(0, sign->first.size() - kSign.size())};
  VaeConfig config{.base_dim = size("encoder.conv1.weight"),
                   .z_dim = size("conv2.weight"),
                   .is_residual = size("encoder.downsamples.0.downsamples.0.residual.2.weight") > 0,
                   .patch_size = std::lround(std::sqrt(size("encoder.conv1.weight", 1) / 3.0))};
  if (config.base_dim == 0 || config.z_dim == 0) return std::nullopt;
  ReadLevels(size, config);
  if (config.dim_mult.back() == 0) return std::nullopt;
  return json{{"base_dim", config.base_dim},
              {"decoder_base_dim", size("decoder.conv1.weight") / config.dim_mult.back()},
              {"z_dim", config.z_dim},
              {"dim_mult", config.dim_mult},
              {"num_res_blocks", config.num_res_blocks},
              {"temperal_downsample", config.temperal_downsample},
              {"is_residual", config.is_residual},
              {"patch_size", config.patch_size}};
}

std::optional<json> ConfigOfVendorFile(const std::string& file_name) {
  if (file_name == "Wan2.1_VAE.pth") return json::object();
  if (file_name == "Wan2.2_VAE.pth") return Wan22();
  return std::nullopt;
}

void AddPublishedStatistics(json& config) {
  const auto encoder_of = [](const json& keys) {
    const VaeConfig c = VaeConfig::FromJson(keys);
    return json{c.base_dim,    c.z_dim,     c.dim_mult, c.num_res_blocks, c.temperal_downsample,
                c.is_residual, c.patch_size};
  };
  const auto add = [&](const json& mean, const json& deviation) {
    if (config["latents_mean"].is_null()) config["latents_mean"] = mean;
    if (config["latents_std"].is_null()) config["latents_std"] = deviation;
  };
  const json encoder = encoder_of(config);
  if (encoder == encoder_of(json::object())) add(kMean21, kDeviation21);
  if (encoder == encoder_of(Wan22())) add(kMean22, kDeviation22);
}

}  // namespace vtrain::models::wan
