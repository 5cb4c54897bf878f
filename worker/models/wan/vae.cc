#include "worker/models/wan/vae.h"

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "worker/models/wan/vae_blocks.h"
#include "worker/models/wan/vae_config.h"
#include "worker/models/wan/vendor_file.h"
#include "worker/nn/clip_cache.h"
#include "worker/nn/rearrange.h"
#include "worker/nn/residual_block.h"

namespace vtrain::models::wan {
namespace {

using kernels::Triple;
using nn::Indexed;
using Shape = std::vector<int64_t>;

// What the encoder and the decoder have in common: a convolution, stages of blocks, a convolution.
class Coder : public nn::Module {
 public:
  at::Tensor operator()(const at::Tensor& input) const {
    at::Tensor x = (*conv_in_)(input);
    for (const Stage& stage : stages_) {
      at::Tensor y = x;
      for (const nn::Block* block : stage.blocks) y = (*block)(y);
      x = stage.shortcut ? y + stage.shortcut(x) : y;
    }
    return norm_out_->WithSiluInto(std::cref(*conv_out_), x);
  }

 protected:
  using Shortcut = std::function<at::Tensor(const at::Tensor&)>;

  Coder(int64_t in, int64_t width, double dropout)
      : width_(width),
        dropout_(dropout),
        conv_in_(&Add<nn::CausalConv>("conv_in", in, width, Triple{3, 3, 3})) {}

  void BeginStage(Shortcut shortcut = nullptr) { stages_.push_back({{}, std::move(shortcut)}); }

  void AddResidual(const std::string& name, int64_t out) {
    Append(Add<nn::ResidualBlock>(name, std::exchange(width_, out), out,
                                  nn::Style{.dropout = dropout_}));
  }
  void AddDownsampler(const std::string& name, bool temporal) {
    Append(Add<Downsampler>(name, width_, temporal));
  }
  void AddUpsampler(const std::string& name, int64_t out, bool temporal) {
    Append(Add<Upsampler>(name, std::exchange(width_, out), out, temporal));
  }

  void AddMiddleStage() {
    BeginStage();
    AddResidual("mid_block.resnets.0", width_);
    Append(Add<AttentionBlock>("mid_block.attentions.0", width_));
    AddResidual("mid_block.resnets.1", width_);
  }

  void AddOutput(int64_t out) {
    norm_out_ = &Add<nn::RmsNorm>("norm_out", Shape{width_, 1, 1, 1});
    conv_out_ = &Add<nn::CausalConv>("conv_out", width_, out, Triple{3, 3, 3});
  }

 private:
  struct Stage {
    std::vector<const nn::Block*> blocks;
    Shortcut shortcut;
  };

  void Append(const nn::Block& block) { stages_.back().blocks.push_back(&block); }

  int64_t width_;  // Of the last layer added.
  double dropout_;
  nn::Conv* conv_in_;
  std::vector<Stage> stages_;
  nn::RmsNorm* norm_out_ = nullptr;
  nn::Conv* conv_out_ = nullptr;
};

class Encoder final : public Coder {
 public:
  explicit Encoder(const VaeConfig& config)
      : Coder(config.pixel_channels(), config.base_dim, config.dropout) {
    for (size_t level = 0; level < config.dim_mult.size(); ++level) {
      config.is_residual ? AddNestedLevel(config, level) : AddFlatLevel(config, level);
    }
    AddMiddleStage();
    AddOutput(2 * config.z_dim);
  }

 private:
  // Wan 2.1 numbers the blocks of all levels in one list.
  void AddFlatLevel(const VaeConfig& config, size_t level) {
    const auto next_name = [this] { return Indexed("down_blocks", flat_blocks_++); };
    BeginStage();
    for (int64_t i = 0; i < config.num_res_blocks; ++i) {
      AddResidual(next_name(), config.base_dim * config.dim_mult[level]);
    }
    if (level < config.temperal_downsample.size()) {
      AddDownsampler(next_name(), config.temperal_downsample[level]);
    }
  }

  void AddNestedLevel(const VaeConfig& config, size_t level) {
    const std::string name = Indexed("down_blocks", level);
    const int64_t width = config.base_dim * config.dim_mult[level];
    const bool down = level < config.temperal_downsample.size();
    const bool temporal = down && config.temperal_downsample[level];
    const Triple factors{temporal ? 2 : 1, down ? 2 : 1, down ? 2 : 1};
    BeginStage([=](const at::Tensor& x) {
      // The first frame is paired with a frame of zeros.
      return nn::AverageDown(
          temporal && nn::StartsClip() ? at::constant_pad_nd(x, {0, 0, 0, 0, 0, 0, 1, 0}) : x,
          factors, width);
    });
    for (int64_t i = 0; i < config.num_res_blocks; ++i) {
      AddResidual(Indexed(name + ".resnets", i), width);
    }
    if (down) AddDownsampler(name + ".downsampler", temporal);
  }

  size_t flat_blocks_ = 0;
};

class Decoder final : public Coder {
 public:
  explicit Decoder(const VaeConfig& config)
      : Coder(config.z_dim, config.decoder_base_dim * config.dim_mult.back(), config.dropout) {
    AddMiddleStage();
    for (size_t i = 0; i < config.dim_mult.size(); ++i) {
      AddLevel(config, Indexed("up_blocks", i), config.dim_mult.size() - 1 - i);
    }
    AddOutput(config.pixel_channels());
  }

 private:
  void AddLevel(const VaeConfig& config, const std::string& name, size_t level) {
    const int64_t width = config.decoder_base_dim * config.dim_mult[level];
    const bool up = level > 0;
    const bool temporal = up && config.temperal_downsample[level - 1];
    const Shortcut duplicate = [=](const at::Tensor& x) {
      return nn::DuplicateUp(x, {temporal ? 2 : 1, 2, 2}, width)
          .slice(1, temporal && nn::StartsClip() ? 1 : 0);
    };
    BeginStage(up && config.is_residual ? duplicate : nullptr);
    for (int64_t i = 0; i <= config.num_res_blocks; ++i) {
      AddResidual(Indexed(name + ".resnets", i), width);
    }
    if (!up) return;
    if (config.is_residual) {
      AddUpsampler(name + ".upsampler", width, temporal);
    } else {
      AddUpsampler(name + ".upsamplers.0", width / 2, temporal);
    }
  }
};

class Vae final : public VideoAutoencoder {
 public:
  explicit Vae(VaeConfig config)
      : config_(std::move(config)),
        encoder_(Add<Encoder>("encoder", config_)),
        quant_conv_(
            Add<nn::Conv>("quant_conv", 2 * config_.z_dim, 2 * config_.z_dim, Shape{1, 1, 1})),
        post_quant_conv_(
            Add<nn::Conv>("post_quant_conv", config_.z_dim, config_.z_dim, Shape{1, 1, 1})),
        decoder_(Add<Decoder>("decoder", config_)) {}

  Compression compression() const override {
    return {config_.time_compression(), config_.space_compression()};
  }

  Chunking chunking() const override { return {.exact = true}; }
  std::string last_layer() const override { return "decoder.conv_out.weight"; }

  // Wan numbers a patch's pixels column by column, hence the transposes.
  at::Tensor Encode(const at::Tensor& video) const override {
    return quant_conv_(
        encoder_(nn::SpaceToChannels(video.transpose(2, 3), patch()).transpose(2, 3)));
  }

  at::Tensor Decode(const at::Tensor& latent) const override {
    return nn::ChannelsToSpace(decoder_(post_quant_conv_(latent)).transpose(2, 3), patch())
        .transpose(2, 3);
  }

  nlohmann::json Config() const override { return config_.ToJson(); }

  NamedTensors Import(NamedTensors published) const override {
    return FromVendorNames(published, config_);
  }

 private:
  Triple patch() const { return {1, config_.patch_size, config_.patch_size}; }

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

}  // namespace vtrain::models::wan
