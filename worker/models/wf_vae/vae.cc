#include "worker/models/wf_vae/vae.h"

#include <string>
#include <utility>
#include <vector>

#include "worker/models/wf_vae/blocks.h"
#include "worker/models/wf_vae/config.h"
#include "worker/models/wf_vae/constants.h"
#include "worker/models/wf_vae/haar.h"
#include "worker/nn/residual_block.h"
#include "worker/nn/sequence.h"

namespace vtrain::models::wf_vae {
namespace {

constexpr int64_t kColours = 3;
constexpr int64_t kBands = 8 * kColours;

nn::Style StyleOf(const VaeConfig& config, bool per_frame) {
  return {.norm = config.layer_norm ? nn::NormKind::kLayer : nn::NormKind::kGroup,
          .padding = nn::Padding::kNearestFrame,
          .per_frame = per_frame,
          .dropout = config.dropout,
          .norm_suffix = config.layer_norm ? ".norm" : "",
          .conv_suffix = per_frame ? "" : ".conv",
          .shortcut_name = "nin_shortcut"};
}

at::Tensor LowBand(const at::Tensor& bands) { return bands.narrow(4, 0, kColours); }

at::Tensor AddToLowBand(const at::Tensor& bands, const at::Tensor& low) {
  return bands + at::constant_pad_nd(low, {0, bands.size(4) - kColours});
}

// The video's bands, then those of their low band, twice: levels 0, 1 and 2.
nn::Tensors Pyramid(const at::Tensor& video, const VaeConfig& config) {
  const at::Tensor level0 = Haar3d(video);
  const at::Tensor level1 = (config.temporal_l1 ? Haar3d : Haar2d)(LowBand(level0));
  return {level0, level1, Haar3d(LowBand(level1))};
}

// A numbered list of layers, each of which takes the width that the one before gives.
class Stage final : public nn::Module {
 public:
  explicit Stage(int64_t width) : width_(width) {}

  at::Tensor operator()(const at::Tensor& x) const { return layers_(x); }

  Stage& Conv(const nn::Style& style, int64_t out) {
    layers_.Append(style.AddConv(*this, NextName(), std::exchange(width_, out), out));
    return *this;
  }

  Stage& Residuals(const nn::Style& style, int64_t out, int64_t count = 1) {
    for (int64_t i = 0; i < count; ++i) {
      layers_.Append(Add<nn::ResidualBlock>(NextName(), std::exchange(width_, out), out, style));
    }
    return *this;
  }

  // A block that keeps the width.
  template <typename Block, typename... Args>
  Stage& Then(const Args&... args) {
    layers_.Append(Add<Block>(NextName(), width_, args...));
    return *this;
  }

 private:
  std::string NextName() const { return std::to_string(layers_.size()); }

  int64_t width_;
  nn::Sequence layers_;
};

// What the encoder and the decoder have in common.
class Coder : public nn::Module {
 protected:
  explicit Coder(const VaeConfig& config)
      : clips(StyleOf(config, false)),
        frames(StyleOf(config, true)),
        level1(config.temporal_l1 ? clips : frames) {}

  Stage& AddMiddle(const VaeConfig& config, int64_t in, int64_t out) {
    Stage& middle = Add<Stage>("mid", in).Residuals(clips, 4 * config.base_channels);
    if (config.use_attention) middle.Then<AttentionBlock>(clips);
    return middle.Residuals(clips, out);
  }

  const nn::Style clips, frames, level1;
};

class Encoder final : public Coder {
 public:
  explicit Encoder(const VaeConfig& config) : Coder(config) {
    const int64_t base = config.base_channels;
    const int64_t flow = config.encoder_energy_flow_hidden_size;
    const int64_t depth = config.encoder_num_resblocks;
    down1_ = &Add<Stage>("down1", kBands).Conv(frames, base);
    down1_->Residuals(frames, base, depth).Then<Downsampler>(level1);
    connect_l1_ = &frames.AddConv(*this, "connect_l1", config.l1_bands(), flow);
    down2_ = &Add<Stage>("down2", base + flow).Conv(frames, 2 * base);
    down2_->Residuals(clips, 2 * base, depth).Then<Downsampler>(clips);
    connect_l2_ = &frames.AddConv(*this, "connect_l2", kBands, flow);
    middle_ = &AddMiddle(config, 2 * base + flow, 4 * base);
    norm_out_ = &clips.AddNorm(*this, "norm_out", 4 * base);
    conv_out_ = &clips.AddConv(*this, "conv_out", 4 * base, 2 * config.latent_dim);
  }

  at::Tensor operator()(const nn::Tensors& pyramid) const {
    at::Tensor x = (*down1_)(pyramid[0]);
    x = (*down2_)(at::cat({x, (*connect_l1_)(pyramid[1])}, 4));
    x = (*middle_)(at::cat({x, (*connect_l2_)(pyramid[2])}, 4));
    return norm_out_->WithSiluInto(std::cref(*conv_out_), x);
  }

 private:
  Stage *down1_, *down2_, *middle_;
  nn::Conv *connect_l1_, *connect_l2_, *conv_out_;
  nn::Norm* norm_out_;
};

class Decoder final : public Coder {
 public:
  explicit Decoder(const VaeConfig& config)
      : Coder(config),
        flow_(config.decoder_energy_flow_hidden_size),
        temporal_l1_(config.temporal_l1) {
    const int64_t base = config.base_channels;
    const int64_t depth = config.decoder_num_resblocks;
    const auto add_connection = [&](const char* name, int64_t bands) {
      Stage& stage = Add<Stage>(name, flow_).Residuals(clips, flow_, config.connect_res_layer_num);
      return &stage.Conv(frames, bands);
    };
    conv_in_ = &clips.AddConv(*this, "conv_in", config.latent_dim, 4 * base);
    middle_ = &AddMiddle(config, 4 * base, 4 * base + flow_);
    connect_l2_ = add_connection("connect_l2", kBands);
    up2_ = &Add<Stage>("up2", 4 * base).Residuals(clips, 4 * base, depth);
    up2_->Then<Upsampler>(clips, config.linear_in_time).Residuals(clips, 4 * base + flow_);
    connect_l1_ = add_connection("connect_l1", config.l1_bands());
    up1_ = &Add<Stage>("up1", 4 * base).Residuals(clips, 2 * base, depth);
    up1_->Then<Upsampler>(level1, config.linear_in_time).Residuals(clips, 2 * base);
    layer_ = &Add<Stage>("layer", 2 * base).Residuals(clips, base, 2);
    norm_out_ = &clips.AddNorm(*this, "norm_out", base);
    conv_out_ = &frames.AddConv(*this, "conv_out", base, kBands);
  }

  // The video, and the bands of levels 1 and 2.
  nn::Tensors operator()(const at::Tensor& latent) const {
    nn::Tensors x = SplitOffFlow((*middle_)((*conv_in_)(latent)));
    const at::Tensor bands2 = (*connect_l2_)(x[1]);
    x = SplitOffFlow((*up2_)(x[0]));
    const at::Tensor bands1 = AddToLowBand((*connect_l1_)(x[1]), InverseHaar3d(bands2));
    const at::Tensor bands0 =
        norm_out_->WithSiluInto(std::cref(*conv_out_), (*layer_)((*up1_)(x[0])));
    const at::Tensor low = (temporal_l1_ ? InverseHaar3d : InverseHaar2d)(bands1);
    return {InverseHaar3d(AddToLowBand(bands0, low)), bands1, bands2};
  }

 private:
  nn::Tensors SplitOffFlow(const at::Tensor& x) const {
    return x.split_with_sizes({x.size(4) - flow_, flow_}, 4);
  }

  int64_t flow_;
  bool temporal_l1_;
  Stage *middle_, *connect_l2_, *up2_, *connect_l1_, *up1_, *layer_;
  nn::Conv *conv_in_, *conv_out_;
  nn::Norm* norm_out_;
};

class Vae final : public VideoAutoencoder {
 public:
  explicit Vae(VaeConfig config)
      : config_(std::move(config)),
        encoder_(Add<Encoder>("encoder", config_)),
        decoder_(Add<Decoder>("decoder", config_)) {}

  Compression compression() const override { return {config_.temporal_l1 ? 8 : 4, 8}; }
  // GroupNorm's statistics span the clip.
  Chunking chunking() const override {
    return {config_.layer_norm, config_.linear_in_time ? 1 : 0};
  }
  std::string last_layer() const override { return "decoder.conv_out.weight"; }

  at::Tensor Encode(const at::Tensor& video) const override {
    return encoder_(Pyramid(video, config_));
  }
  at::Tensor Decode(const at::Tensor& latent) const override { return decoder_(latent).front(); }

  bool has_bands() const override { return true; }
  nn::Tensors Bands(const at::Tensor& video) const override {
    const nn::Tensors pyramid = Pyramid(video, config_);
    return {pyramid[1], pyramid[2]};
  }
  nn::Tensors DecodeWithBands(const at::Tensor& latent) const override { return decoder_(latent); }

  nlohmann::json Config() const override { return config_.ToJson(); }

  NamedTensors Import(NamedTensors published) const override {
    std::erase_if(published, [](const auto& entry) { return IsConstant(entry.first); });
    return published;
  }

  Publication Publish(NamedTensors weights,
                      const std::optional<LatentStatistics>& statistics) const override {
    Publication publication = VideoAutoencoder::Publish(std::move(weights), statistics);
    if (statistics) {
      // Its users take (latent - shift) * scale. A constant channel is left unscaled.
      std::vector<double> scale = statistics->deviation;
      for (double& value : scale) value = value > 0 ? 1 / value : 1;
      publication.config["shift"] = statistics->mean;
      publication.config["scale"] = scale;
    }
    publication.tensors.merge(Constants(VaeConfig::FromJson(publication.config)));
    return publication;
  }

 private:
  VaeConfig config_;
  Encoder& encoder_;
  Decoder& decoder_;
};

}  // namespace

std::unique_ptr<VideoAutoencoder> CreateVae(const nlohmann::json& config) {
  return std::make_unique<Vae>(VaeConfig::FromJson(config));
}

}  // namespace vtrain::models::wf_vae
