#include "worker/models/hunyuan/vae.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/models/hunyuan/blocks.h"
#include "worker/models/hunyuan/config.h"
#include "worker/nn/residual_block.h"
#include "worker/nn/sequence.h"

namespace vtrain::models::hunyuan {
namespace {

using nn::Indexed;
using Shape = std::vector<int64_t>;

// What the encoder and the decoder have in common: a convolution, blocks, a convolution.
class Coder : public nn::Module {
 public:
  at::Tensor operator()(const at::Tensor& x) const {
    return norm_out_->WithSiluInto(std::cref(*conv_out_), layers_(x));
  }

 protected:
  Coder(const VaeConfig& config, int64_t in, int64_t width)
      : config_(config),
        style_{.norm = nn::NormKind::kGroup,
               .groups = config.norm_num_groups,
               .padding = nn::Padding::kNearest,
               .conv_suffix = ".conv"},
        width_(width) {
    layers_.Append(style_.AddConv(*this, "conv_in", in, width));
  }

  void AddResiduals(const std::string& level, int64_t out, int64_t count) {
    for (int64_t i = 0; i < count; ++i) AddResidual(Indexed(level + ".resnets", i), out);
  }

  template <typename Resampler>
  void AddResampler(const std::string& name, size_t level) {
    const bool time = config_.ResamplesTime(level);
    const bool space = config_.ResamplesSpace(level);
    if (time || space) layers_.Append(Add<Resampler>(name, width_, style_, time, space));
  }

  void AddMiddle() {
    AddResidual("mid_block.resnets.0", width_);
    if (config_.mid_block_add_attention) {
      layers_.Append(Add<AttentionBlock>("mid_block.attentions.0", width_, style_));
    }
    AddResidual("mid_block.resnets.1", width_);
  }

  void AddOutput(int64_t out) {
    norm_out_ = &style_.AddNorm(*this, "conv_norm_out", width_);
    conv_out_ = &style_.AddConv(*this, "conv_out", width_, out);
  }

 private:
  void AddResidual(const std::string& name, int64_t out) {
    layers_.Append(Add<nn::ResidualBlock>(name, std::exchange(width_, out), out, style_));
  }

  const VaeConfig& config_;
  nn::Style style_;
  int64_t width_;  // Of the last layer added.
  nn::Sequence layers_;
  nn::Norm* norm_out_ = nullptr;
  nn::Conv* conv_out_ = nullptr;
};

class Encoder final : public Coder {
 public:
  explicit Encoder(const VaeConfig& config) : Coder(config, 3, config.block_out_channels.front()) {
    for (size_t level = 0; level < config.block_out_channels.size(); ++level) {
      const std::string name = Indexed("down_blocks", level);
      AddResiduals(name, config.block_out_channels[level], config.layers_per_block);
      AddResampler<Downsampler>(name + ".downsamplers.0", level);
    }
    AddMiddle();
    AddOutput(2 * config.latent_channels);
  }
};

class Decoder final : public Coder {
 public:
  explicit Decoder(const VaeConfig& config)
      : Coder(config, config.latent_channels, config.block_out_channels.back()) {
    AddMiddle();
    const Shape& widths = config.block_out_channels;
    for (size_t level = 0; level < widths.size(); ++level) {
      const std::string name = Indexed("up_blocks", level);
      AddResiduals(name, widths[widths.size() - 1 - level], config.layers_per_block + 1);
      AddResampler<Upsampler>(name + ".upsamplers.0", level);
    }
    AddOutput(3);
  }
};

class Vae final : public VideoAutoencoder {
 public:
  explicit Vae(VaeConfig config)
      : config_(std::move(config)),
        encoder_(Add<Encoder>("encoder", config_)),
        quant_conv_(AddPointwise("quant_conv", 2 * config_.latent_channels)),
        post_quant_conv_(AddPointwise("post_quant_conv", config_.latent_channels)),
        decoder_(Add<Decoder>("decoder", config_)) {}

  Compression compression() const override {
    return {VaeConfig::kTimeCompression, config_.spatial_compression_ratio};
  }
  std::string last_layer() const override { return "decoder.conv_out.conv.weight"; }

  at::Tensor Encode(const at::Tensor& video) const override { return quant_conv_(encoder_(video)); }
  at::Tensor Decode(const at::Tensor& latent) const override {
    return decoder_(post_quant_conv_(latent));
  }

  nlohmann::json Config() const override { return config_.ToJson(); }

  // Tencent's loader also takes the names that the VAE has inside a larger model.
  NamedTensors Import(NamedTensors published) const override {
    constexpr std::string_view kPrefix = "vae.";
    NamedTensors renamed;
    for (const auto& [name, tensor] : published) {
      if (!name.starts_with(kPrefix)) return published;
      renamed[name.substr(kPrefix.size())] = tensor;
    }
    return renamed;
  }

 private:
  nn::Conv& AddPointwise(const std::string& name, int64_t channels) {
    return Add<nn::Conv>(name, channels, channels, Shape{1, 1, 1});
  }

  VaeConfig config_;
  Encoder& encoder_;
  nn::Conv& quant_conv_;
  nn::Conv& post_quant_conv_;
  Decoder& decoder_;
};

}  // namespace

std::unique_ptr<VideoAutoencoder> CreateVae(const nlohmann::json& config) {
  return std::make_unique<Vae>(VaeConfig::FromJson(config));
}

}  // namespace vtrain::models::hunyuan
