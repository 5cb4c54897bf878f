#include "worker/models/sd_vae/vae.h"

#include <string>
#include <utility>
#include <vector>

#include "worker/models/hunyuan/blocks.h"
#include "worker/models/sd_vae/config.h"
#include "worker/models/sd_vae/names.h"
#include "worker/models/wf_vae/blocks.h"
#include "worker/nn/residual_block.h"
#include "worker/nn/sequence.h"

namespace vtrain::models::sd_vae {
namespace {

using nn::Indexed;

// The video autoencoders descend from this one, so on clips of one frame their blocks are its own.
class Vae final : public VideoAutoencoder {
 public:
  explicit Vae(VaeConfig config)
      : config_(std::move(config)),
        style_{.norm = nn::NormKind::kGroup, .groups = config_.norm_num_groups, .per_frame = true} {
    AddEncoder();
    AddDecoder();
  }

  Compression compression() const override { return {1, int64_t{1} << (config_.levels() - 1)}; }
  Chunking chunking() const override { return {.exact = true}; }
  std::string last_layer() const override { return "decoder.conv_out.weight"; }

  at::Tensor Encode(const at::Tensor& video) const override { return OnFrames(encoder_, video); }
  at::Tensor Decode(const at::Tensor& latent) const override { return OnFrames(decoder_, latent); }

  nlohmann::json Config() const override { return config_.ToJson(); }
  NamedTensors Import(NamedTensors published) const override {
    return ToOwnNames(config_, published);
  }

 private:
  struct Coder {
    std::string name;
    int64_t width;  // Of the last layer added.
    nn::Sequence body;
    const nn::Norm* norm = nullptr;
    nn::Sequence tail;  // After the norm and SiLU.
  };

  static at::Tensor OnFrames(const Coder& coder, const at::Tensor& clips) {
    const at::Tensor features = coder.body(clips.flatten(0, 1).unsqueeze(1));
    return coder.norm->WithSiluInto(std::cref(coder.tail), features)
        .squeeze(1)
        .unflatten(0, {clips.size(0), clips.size(1)});
  }

  void AddEncoder() {
    const int64_t moments = 2 * config_.latent_channels;
    encoder_.body.Append(style_.AddConv(*this, "encoder.conv_in", 3, encoder_.width));
    for (size_t level = 0; level < config_.levels(); ++level) {
      const std::string name = Indexed("encoder.down_blocks", level);
      for (int64_t i = 0; i < config_.layers_per_block; ++i) {
        AddResidual(encoder_, Indexed(name + ".resnets", i), config_.block_out_channels[level]);
      }
      if (level + 1 == config_.levels()) break;
      encoder_.body.Append(
          Add<wf_vae::Downsampler>(name + ".downsamplers.0", encoder_.width, style_));
    }
    AddMiddle(encoder_);
    AddEnd(encoder_, moments);
    if (config_.use_quant_conv) {
      encoder_.tail.Append(style_.AddConv(*this, "quant_conv", moments, moments, 1));
    }
  }

  void AddDecoder() {
    const int64_t latent = config_.latent_channels;
    if (config_.use_post_quant_conv) {
      decoder_.body.Append(style_.AddConv(*this, "post_quant_conv", latent, latent, 1));
    }
    decoder_.body.Append(style_.AddConv(*this, "decoder.conv_in", latent, decoder_.width));
    AddMiddle(decoder_);
    for (size_t level = 0; level < config_.levels(); ++level) {
      const std::string name = Indexed("decoder.up_blocks", level);
      const int64_t width = config_.block_out_channels[config_.levels() - 1 - level];
      for (int64_t i = 0; i <= config_.layers_per_block; ++i) {
        AddResidual(decoder_, Indexed(name + ".resnets", i), width);
      }
      if (level + 1 == config_.levels()) break;
      decoder_.body.Append(Add<hunyuan::Upsampler>(name + ".upsamplers.0", width, style_,
                                                   /*time=*/false, /*space=*/true));
    }
    AddEnd(decoder_, 3);
  }

  void AddResidual(Coder& coder, const std::string& name, int64_t out) {
    coder.body.Append(Add<nn::ResidualBlock>(name, std::exchange(coder.width, out), out, style_));
  }

  void AddMiddle(Coder& coder) {
    const std::string name = coder.name + ".mid_block";
    AddResidual(coder, name + ".resnets.0", coder.width);
    if (config_.mid_block_add_attention) {
      coder.body.Append(Add<hunyuan::AttentionBlock>(name + ".attentions.0", coder.width, style_));
    }
    AddResidual(coder, name + ".resnets.1", coder.width);
  }

  void AddEnd(Coder& coder, int64_t out) {
    coder.norm = &style_.AddNorm(*this, coder.name + ".conv_norm_out", coder.width);
    coder.tail.Append(style_.AddConv(*this, coder.name + ".conv_out", coder.width, out));
  }

  VaeConfig config_;
  nn::Style style_;
  Coder encoder_{.name = "encoder", .width = config_.block_out_channels.front()};
  Coder decoder_{.name = "decoder", .width = config_.block_out_channels.back()};
};

}  // namespace

std::unique_ptr<VideoAutoencoder> CreateVae(const nlohmann::json& config) {
  return std::make_unique<Vae>(VaeConfig::FromJson(config));
}

}  // namespace vtrain::models::sd_vae
