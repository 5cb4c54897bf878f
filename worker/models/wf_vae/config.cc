#include "worker/models/wf_vae/config.h"

#include <string>
#include <utility>
#include <vector>

#include "worker/models/config_reader.h"

namespace vtrain::models::wf_vae {
namespace {

using nlohmann::json;

constexpr const char* kSpatialDown = "Downsample";
constexpr const char* kTemporalDown = "Spatial2xTime2x3DDownsample";
constexpr const char* kTemporalUp = "Spatial2xTime2x3DUpsample";

// The keys that name classes. "dowmsample" is their spelling.
json ClassKeys(const VaeConfig& config) {
  const std::string l1_wavelet =
      config.temporal_l1 ? "HaarWaveletTransform3D" : "HaarWaveletTransform2D";
  json keys = {
      {"l1_dowmsample_block", config.temporal_l1 ? kTemporalDown : kSpatialDown},
      {"l1_downsample_wavelet", l1_wavelet},
      {"l1_upsample_block", config.temporal_l1 ? kTemporalUp : "Upsample"},
      {"l1_upsample_wavelet", "Inverse" + l1_wavelet},
      {"l2_dowmsample_block", kTemporalDown},
      {"l2_downsample_wavelet", "HaarWaveletTransform3D"},
      {"l2_upsample_block", kTemporalUp},
      {"l2_upsample_wavelet", "InverseHaarWaveletTransform3D"},
  };
  if (config.mindspeed) {
    keys["model_id"] = "wfvae";
    keys["atten_block"] = "WfCausalConv3dAttnBlock";
  } else {
    keys["attention_type"] = "AttnBlock3DFix";
  }
  return keys;
}

void ReadVariant(ConfigReader& reader, VaeConfig& config) {
  std::string norm = "groupnorm", interpolation = "nearest", l1_block = kSpatialDown;
  reader.ReadChoice("norm_type", norm, {"groupnorm", "layernorm", "aelayernorm"});
  reader.ReadChoice("t_interpolation", interpolation, {"nearest", "trilinear"});
  reader.ReadChoice("l1_dowmsample_block", l1_block, {kSpatialDown, kTemporalDown});
  config.mindspeed = norm == "aelayernorm" || reader.Has("model_id") || reader.Has("atten_block");
  config.layer_norm = norm != "groupnorm";
  config.linear_in_time = interpolation == "trilinear";
  config.temporal_l1 = l1_block == kTemporalDown;
  Require(!config.mindspeed || !config.temporal_l1 || config.linear_in_time, "t_interpolation",
          "must be trilinear for 8x in time: MindSpeed-MM has no other at level 1");
  // Either spelling's keys may confirm, so that a job can turn one into the other.
  reader.ReadDerived("attention_type", "AttnBlock3DFix");
  const json classes = ClassKeys(config);
  for (const auto& [key, value] : classes.items()) reader.ReadDerived(key, value);
}

void ReadCarried(ConfigReader& reader, VaeConfig& config) {
  json& carried = config.carried;
  reader.CarryLatentStatistics(config.latent_dim, carried);
  // WF-VAE's published configs have four of each, whatever their latent_dim.
  for (const char* key : {"scale", "shift"}) reader.Carry<std::vector<double>>(key, carried);
  for (const char* key : {"training", "use_tiling"}) reader.Carry<bool>(key, carried);
  for (const char* key : {"dtype", "output_dtype"}) reader.Carry<std::string>(key, carried);
  for (const char* key : {"vae_cp_size", "t_chunk_enc", "t_chunk_dec", "t_upsample_times"}) {
    reader.Carry<int64_t>(key, carried);
  }
  reader.Carry<std::vector<int64_t>>("vae_scale_factor", carried);
}

void CheckGroups(const VaeConfig& config) {
  const std::pair<const char*, int64_t> widths[] = {
      {"base_channels", config.base_channels},
      {"encoder_energy_flow_hidden_size", config.encoder_energy_flow_hidden_size},
      {"decoder_energy_flow_hidden_size", config.decoder_energy_flow_hidden_size}};
  for (const auto& [key, width] : widths) {
    Require(width % 32 == 0, key, "must be a multiple of 32, unless norm_type is layernorm");
  }
}

}  // namespace

VaeConfig VaeConfig::FromJson(const json& json) {
  ConfigReader reader(json);
  VaeConfig config;
  ReadVariant(reader, config);
  if (config.mindspeed) config.connect_res_layer_num = 2;
  reader.Read("latent_dim", config.latent_dim);
  reader.Read("base_channels", config.base_channels);
  reader.Read("encoder_num_resblocks", config.encoder_num_resblocks);
  reader.Read("encoder_energy_flow_hidden_size", config.encoder_energy_flow_hidden_size);
  reader.Read("decoder_num_resblocks", config.decoder_num_resblocks);
  reader.Read("decoder_energy_flow_hidden_size", config.decoder_energy_flow_hidden_size);
  reader.Read("connect_res_layer_num", config.connect_res_layer_num);
  reader.Read("use_attention", config.use_attention);
  reader.Read("dropout", config.dropout);
  ReadCarried(reader, config);
  std::string weights;
  reader.Read("from_pretrained", weights);
  reader.RefuseUnknownKeys();
  Require(weights.empty(), "from_pretrained", "name the weights in the model's `from` instead");
  Require(config.dropout >= 0 && config.dropout < 1, "dropout", "must be in [0, 1)");
  if (!config.layer_norm) CheckGroups(config);
  return config;
}

json VaeConfig::ToJson() const {
  const char* layer_norm_name = mindspeed ? "aelayernorm" : "layernorm";
  json all = {
      {"latent_dim", latent_dim},
      {"base_channels", base_channels},
      {"encoder_num_resblocks", encoder_num_resblocks},
      {"encoder_energy_flow_hidden_size", encoder_energy_flow_hidden_size},
      {"decoder_num_resblocks", decoder_num_resblocks},
      {"decoder_energy_flow_hidden_size", decoder_energy_flow_hidden_size},
      {"connect_res_layer_num", connect_res_layer_num},
      {"use_attention", use_attention},
      {"dropout", dropout},
      {"norm_type", layer_norm ? layer_norm_name : "groupnorm"},
      {"t_interpolation", linear_in_time ? "trilinear" : "nearest"},
  };
  all.update(ClassKeys(*this));
  all.update(carried);
  return all;
}

}  // namespace vtrain::models::wf_vae
