#pragma once

#include <cstdint>

#include <nlohmann/json.hpp>

namespace vtrain::models::wf_vae {

// The keys of WF-VAE's WFVAEModel and of MindSpeed-MM's WFVAE, with their defaults.
struct VaeConfig {
  // The two spell some keys and constants differently. An export is in the config's own spelling.
  bool mindspeed = false;
  int64_t latent_dim = 8;
  int64_t base_channels = 128;
  int64_t encoder_num_resblocks = 2;
  int64_t encoder_energy_flow_hidden_size = 64;
  int64_t decoder_num_resblocks = 2;
  int64_t decoder_energy_flow_hidden_size = 128;
  int64_t connect_res_layer_num = 1;
  bool use_attention = true;
  double dropout = 0;
  bool layer_norm = false;
  bool linear_in_time = false;
  // Level 1 halves time too, for a compression of 8.
  bool temporal_l1 = false;
  // What only the model's later users read.
  nlohmann::json carried = nlohmann::json::object();

  // Throws std::invalid_argument, starting with the key at fault.
  static VaeConfig FromJson(const nlohmann::json& json);
  nlohmann::json ToJson() const;

  int64_t l1_bands() const { return temporal_l1 ? 24 : 12; }
};

}  // namespace vtrain::models::wf_vae
