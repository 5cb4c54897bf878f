#include "worker/models/wan/transformer.h"

#include <cmath>
#include <utility>
#include <vector>

#include "worker/models/wan/transformer_blocks.h"
#include "worker/models/wan/transformer_names.h"
#include "worker/nn/rearrange.h"

namespace vtrain::models::wan {
namespace {

using Activation = Perceptron::Activation;

// fp32 [B] -> [B, width]: cosines, then sines.
at::Tensor Sinusoid(const at::Tensor& timesteps, int64_t width) {
  const int64_t half = width / 2;
  const at::Tensor rates = (at::arange(half, timesteps.options()) * -std::log(10000) / half).exp();
  const at::Tensor angles = at::outer(timesteps, rates);
  return at::cat({angles.cos(), angles.sin()}, 1);
}

// A convolution whose stride is its kernel, which makes it a matrix product.
class PatchEmbedding final : public nn::Module {
 public:
  explicit PatchEmbedding(const TransformerConfig& config)
      : patch_(config.patch_size),
        weight_(AddParameter("weight", nn::Weight(config.in_channels, config.width(),
                                                  {patch_.begin(), patch_.end()}))),
        bias_(AddParameter("bias", {.shape = {config.width()}, .spread = weight_.spread})) {}

  // [B, t, h, w, C] -> [B, tokens, width]
  at::Tensor operator()(const at::Tensor& latent) const {
    return at::linear(nn::SpaceToChannels(latent, patch_).flatten(1, 3), weight_.value.flatten(1),
                      bias_.value);
  }

 private:
  std::array<int64_t, 3> patch_;
  nn::Parameter &weight_, &bias_;
};

class ImageEmbedder final : public nn::Module {
 public:
  ImageEmbedder(int64_t in, int64_t out)
      : before_(Add<nn::LayerNorm>("norm1", in, kEpsilon)),
        layers_(Add<Perceptron>("ff", Perceptron::kFeedForward, in, in, out, Activation::kGelu)),
        after_(Add<nn::LayerNorm>("norm2", out, kEpsilon)) {}

  at::Tensor operator()(const at::Tensor& image) const { return after_(layers_(before_(image))); }

 private:
  static constexpr double kEpsilon = 1e-5;

  nn::LayerNorm& before_;
  Perceptron& layers_;
  nn::LayerNorm& after_;
};

class Transformer final : public Denoiser {
 public:
  explicit Transformer(const TransformerConfig& config)
      : config_(config),
        modulation_(AddParameter("scale_shift_table", ModulationTable(2, config.width()))),
        patches_(Add<PatchEmbedding>("patch_embedding", config)),
        time_(Add<Perceptron>("condition_embedder.time_embedder", Perceptron::kEmbedder,
                              config.freq_dim, config.width(), config.width(), Activation::kSilu)),
        time_to_blocks_(
            Add<nn::Linear>("condition_embedder.time_proj", config.width(), 6 * config.width())),
        text_(Add<Perceptron>("condition_embedder.text_embedder", Perceptron::kEmbedder,
                              config.text_dim, config.width(), config.width(),
                              Activation::kTanhGelu)) {
    if (config.image_dim > 0) {
      image_ = &Add<ImageEmbedder>("condition_embedder.image_embedder", config.image_dim,
                                   config.width());
    }
    for (int64_t i = 0; i < config.num_layers; ++i) {
      blocks_.push_back(&Add<TransformerBlock>(nn::Indexed("blocks", i), config));
    }
    out_ = &Add<nn::Linear>("proj_out", config.width(),
                            config.out_channels * c10::multiply_integers(config.patch_size));
  }

  Sizes sizes() const override {
    return {config_.in_channels, config_.out_channels, config_.text_dim,
            config_.image_dim,   config_.patch_size,   config_.rope_max_seq_len};
  }

  at::Tensor Predict(const Inputs& inputs) const override {
    const std::array<int64_t, 3> grid = GridOf(inputs.latent);
    TORCH_CHECK(inputs.image.defined() == (image_ != nullptr), "this Wan transformer takes ",
                image_ == nullptr ? "no" : "an", " image embedding");
    const at::Tensor time = time_(Sinusoid(inputs.timesteps.to(at::kFloat), config_.freq_dim)
                                      .to(inputs.latent.scalar_type()));
    // In the order of TransformerBlock::Input.
    nn::Tensors state{patches_(inputs.latent),
                      time_to_blocks_(at::silu(time)).unflatten(1, {6, -1}).to(at::kFloat),
                      RotaryTable(grid, config_.attention_head_dim, inputs.latent.device()),
                      text_(inputs.text)};
    if (config_.added_kv_proj_dim > 0) {
      state.push_back((*image_)(inputs.image));
    } else if (image_ != nullptr) {
      state.back() = at::cat({(*image_)(inputs.image), state.back()}, 1);
    }
    at::Tensor& tokens = state[TransformerBlock::kTokens];
    for (const TransformerBlock* block : blocks_) tokens = block->Run(state).front();
    const nn::Tensors by_time = (time.to(at::kFloat).unsqueeze(1) + modulation_.value).chunk(2, 1);
    return Unpatch((*out_)(ModulatedNorm(tokens, by_time[0], by_time[1], config_.eps)), grid);
  }

  nlohmann::json Config() const override { return config_.ToJson(); }

  std::string OriginalName(const std::string& layer) const override {
    return VendorTransformerName(layer);
  }

  std::map<std::string, at::Tensor> Import(
      std::map<std::string, at::Tensor> published) const override {
    constexpr std::string_view kSingleFilePrefix = "model.diffusion_model.";
    std::map<std::string, at::Tensor> imported;
    for (auto& [name, tensor] : published) {
      // Wan 2.1's image-to-video files have it, and nothing uses it.
      if (name.find(".norm_added_q.") != std::string::npos) continue;
      const size_t start = name.starts_with(kSingleFilePrefix) ? kSingleFilePrefix.size() : 0;
      const std::string ours = DiffusersTransformerName(name.substr(start));
      // A tensor that is there in two spellings keeps one, so that loading reports it.
      const bool taken = imported.contains(ours) || published.contains(ours);
      imported.emplace(taken ? name : ours, std::move(tensor));
    }
    return imported;
  }

 private:
  std::array<int64_t, 3> GridOf(const at::Tensor& latent) const {
    TORCH_CHECK(latent.dim() == 5 && latent.size(4) == config_.in_channels, "the latent ",
                latent.sizes(), " is not [B, t, h, w, ", config_.in_channels, "]");
    std::array<int64_t, 3> grid{};
    for (int axis = 0; axis < 3; ++axis) {
      const int64_t size = latent.size(axis + 1), patch = config_.patch_size[axis];
      grid[axis] = size / patch;
      TORCH_CHECK(size % patch == 0 && grid[axis] <= config_.rope_max_seq_len, "the latent ",
                  latent.sizes(), " must be whole patches of ", at::IntArrayRef(config_.patch_size),
                  ", at most ", config_.rope_max_seq_len, " on each axis");
    }
    return grid;
  }

  // Unlike in the patches that go in, the channel varies fastest.
  at::Tensor Unpatch(const at::Tensor& tokens, const std::array<int64_t, 3>& grid) const {
    const auto [t, h, w] = config_.patch_size;
    return tokens.view({-1, grid[0], grid[1], grid[2], t, h, w, config_.out_channels})
        .permute({0, 1, 4, 2, 5, 3, 6, 7})
        .reshape({-1, grid[0] * t, grid[1] * h, grid[2] * w, config_.out_channels});
  }

  TransformerConfig config_;
  nn::Parameter& modulation_;
  PatchEmbedding& patches_;
  Perceptron& time_;
  nn::Linear& time_to_blocks_;
  Perceptron& text_;
  ImageEmbedder* image_ = nullptr;
  std::vector<TransformerBlock*> blocks_;
  nn::Linear* out_;
};

}  // namespace

std::unique_ptr<Denoiser> CreateTransformer(const nlohmann::json& config) {
  return std::make_unique<Transformer>(TransformerConfig::FromJson(config));
}

}  // namespace vtrain::models::wan
