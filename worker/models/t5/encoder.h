#pragma once

#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

#include "worker/models/t5/config.h"
#include "worker/models/t5/layers.h"
#include "worker/nn/module.h"

namespace vtrain::models::t5 {

// transformers' T5EncoderModel or UMT5EncoderModel, without dropout. In UMT5 each layer has its own
// position bias; in T5 all use the first one's.
class Encoder : public nn::Module {
 public:
  // Errors are std::invalid_argument, starting with the key.
  Encoder(const nlohmann::json& config, bool umt5);

  // long [B, L], unpadded -> [B, L, width], of the parameters' type.
  at::Tensor Encode(const at::Tensor& ids) const;

  int64_t width() const { return config_.d_model; }
  int64_t vocabulary_size() const { return config_.vocab_size; }
  nlohmann::json Config() const { return config_.ToJson(); }

  // Takes the encoder's tensors from a file that may hold the whole of T5.
  std::map<std::string, at::Tensor> Import(std::map<std::string, at::Tensor> published) const;

 private:
  struct Layer {
    const AttentionLayer* attention;
    const FeedForwardLayer* feed_forward;
  };

  EncoderConfig config_;
  nn::Parameter& embedding_;
  std::vector<Layer> layers_;
  const RmsNorm* final_norm_;
};

}  // namespace vtrain::models::t5
