#include "worker/models/unet/resampler.h"

#include <cmath>

namespace vtrain::models::unet {
namespace {

// The queries attend to the image and to themselves, and then pass a feed-forward layer.
class Layer final : public nn::Block {
 public:
  enum Input { kQueries, kImage };

  Layer(int64_t width, int64_t heads, int64_t attention_width, int64_t hidden_width)
      : heads_(heads),
        image_norm_(Add<LayerNorm>("0.norm1", width)),
        query_norm_(Add<LayerNorm>("0.norm2", width)),
        query_(Add<nn::Linear>("0.to_q", width, attention_width, nn::Bias::kNone)),
        key_and_value_(Add<nn::Linear>("0.to_kv", width, 2 * attention_width, nn::Bias::kNone)),
        out_(Add<nn::Linear>("0.to_out", attention_width, width, nn::Bias::kNone)),
        norm_(Add<LayerNorm>("1.0", width)),
        widen_(Add<nn::Linear>("1.1", width, hidden_width, nn::Bias::kNone)),
        narrow_(Add<nn::Linear>("1.3", hidden_width, width, nn::Bias::kNone)) {}

 private:
  nn::Tensors Forward(const nn::Tensors& inputs) const override {
    const at::Tensor normed = query_norm_(inputs[kQueries]);
    const nn::Tensors seen =
        key_and_value_(at::cat({image_norm_(inputs[kImage]), normed}, 1)).chunk(2, 2);
    const at::Tensor x = inputs[kQueries] + out_(Attend(query_(normed), seen[0], seen[1], heads_));
    return {x + narrow_(at::gelu(widen_(norm_(x))))};
  }

  int64_t heads_;
  LayerNorm &image_norm_, &query_norm_;
  nn::Linear &query_, &key_and_value_, &out_;
  LayerNorm& norm_;
  nn::Linear &widen_, &narrow_;
};

}  // namespace

Resampler::Resampler(const ResamplerConfig& config)
    : image_width_(config.embedding_dim),
      queries_(AddParameter("latents",
                            {.shape = {1, config.video_length * config.num_queries, config.dim},
                             .deviation = 1 / std::sqrt(static_cast<double>(config.dim))})),
      in_(Add<nn::Linear>("proj_in", config.embedding_dim, config.dim)) {
  for (int64_t i = 0; i < config.depth; ++i) {
    layers_.push_back(&Add<Layer>(nn::Indexed("layers", i), config.dim, config.heads,
                                  config.heads * config.dim_head, config.ff_mult * config.dim));
  }
  out_ = &Add<nn::Linear>("proj_out", config.dim, config.output_dim);
  norm_out_ = &Add<LayerNorm>("norm_out", config.output_dim);
}

at::Tensor Resampler::operator()(const at::Tensor& image) const {
  TORCH_CHECK(image.dim() == 3 && image.size(2) == image_width_, "the image ", image.sizes(),
              " is not [B, tokens, ", image_width_, "]");
  const at::Tensor tokens = in_(image);
  at::Tensor x = queries_.value.repeat({image.size(0), 1, 1});
  for (const nn::Block* layer : layers_) x = layer->Run({x, tokens}).front();
  return (*norm_out_)((*out_)(x));
}

}  // namespace vtrain::models::unet
