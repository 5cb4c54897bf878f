#include "worker/models/dc_ae/autoencoder.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "worker/models/dc_ae/blocks.h"
#include "worker/models/dc_ae/config.h"
#include "worker/nn/rearrange.h"
#include "worker/nn/sequence.h"

namespace vtrain::models::dc_ae {
namespace {

// A numbered list of blocks at one resolution.
class Stage final : public nn::Module {
 public:
  at::Tensor operator()(const at::Tensor& x) const { return blocks_(x); }

  template <typename Block, typename... Args>
  void Append(Args... args) {
    blocks_.Append(Add<Block>(nn::Indexed("op_list", blocks_.size()), args...));
  }

  void AppendBlocks(const std::string& type, int64_t width, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      type == kAttentive ? Append<AttentiveBlock>(width) : Append<ConvolutionalBlock>(width);
    }
  }

 private:
  nn::Sequence blocks_;
};

class Encoder final : public nn::Module {
 public:
  explicit Encoder(const AutoencoderConfig& config) {
    const std::vector<int64_t>& widths = config.width_list;
    layers_.Append(Add<Conv>("project_in.conv", 3, widths.front(), 3));
    for (size_t i = 0; i < widths.size(); ++i) {
      auto& stage = Add<Stage>(nn::Indexed("stages", i));
      stage.AppendBlocks(config.block_type[i], widths[i], config.encoder_depth_list[i]);
      if (i + 1 < widths.size()) {
        stage.Append<Downsampler>(widths[i], widths[i + 1], config.temporal_downsample[i]);
      }
      layers_.Append(stage);
    }
    conv_out_ =
        &Add<Conv>("project_out.main.op_list.0.conv", widths.back(), config.latent_channels, 3);
  }

  at::Tensor operator()(const at::Tensor& video) const {
    const at::Tensor x = layers_(video);
    const at::Tensor y = (*conv_out_)(x);
    return y + nn::AverageDown(x, {1, 1, 1}, y.size(4));
  }

 private:
  nn::Sequence layers_;
  Conv* conv_out_;
};

class Decoder final : public nn::Module {
 public:
  explicit Decoder(const AutoencoderConfig& config) {
    const std::vector<int64_t>& widths = config.width_list;
    conv_in_ = &Add<Conv>("project_in.main.conv", config.latent_channels, widths.back(), 3);
    for (size_t i = widths.size(); i-- > 0;) {
      auto& stage = Add<Stage>(nn::Indexed("stages", i));
      if (i + 1 < widths.size()) {
        stage.Append<Upsampler>(widths[i + 1], widths[i], config.temporal_downsample[i]);
      }
      stage.AppendBlocks(config.block_type[i], widths[i], config.decoder_depth_list[i]);
      layers_.Append(stage);
    }
    layers_.Append(Add<RmsNorm>("project_out.op_list.0", widths.front()));
    conv_out_ = &Add<Conv>("project_out.op_list.2.conv", widths.front(), 3, 3);
  }

  at::Tensor operator()(const at::Tensor& latent) const {
    const at::Tensor x = (*conv_in_)(latent);
    return (*conv_out_)(layers_(x + nn::DuplicateUp(latent, {1, 1, 1}, x.size(4))).relu());
  }

 private:
  Conv* conv_in_;
  nn::Sequence layers_;
  Conv* conv_out_;
};

class Autoencoder final : public VideoAutoencoder {
 public:
  explicit Autoencoder(AutoencoderConfig config)
      : config_(std::move(config)),
        encoder_(Add<Encoder>("encoder", config_)),
        decoder_(Add<Decoder>("decoder", config_)) {
    // Open-Sora draws the norms' weights around zero too.
    for (const nn::NamedParameter& named : Parameters()) {
      *named.parameter = {.shape = named.parameter->shape,
                          .deviation = named.name.ends_with("weight") ? 0.02 : 0};
    }
  }

  Compression compression() const override {
    const std::vector<bool>& temporal = config_.temporal_downsample;
    const int64_t time = int64_t{1} << std::count(temporal.begin(), temporal.end(), true);
    // One latent frame decodes to an image, so a clip needs two.
    return {time, int64_t{1} << temporal.size(), time == 1 ? 1 : 2 * time};
  }
  bool variational() const override { return false; }
  std::string last_layer() const override { return "decoder.project_out.op_list.2.conv.weight"; }

  at::Tensor Encode(const at::Tensor& video) const override { return encoder_(video); }
  at::Tensor Decode(const at::Tensor& latent) const override { return decoder_(latent); }

  nlohmann::json Config() const override { return config_.ToJson(); }

 private:
  AutoencoderConfig config_;
  Encoder& encoder_;
  Decoder& decoder_;
};

}  // namespace

std::unique_ptr<VideoAutoencoder> CreateAutoencoder(const nlohmann::json& config) {
  return std::make_unique<Autoencoder>(AutoencoderConfig::FromJson(config));
}

}  // namespace vtrain::models::dc_ae
