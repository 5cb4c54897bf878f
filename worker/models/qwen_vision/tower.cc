#include "worker/models/qwen_vision/tower.h"

#include <algorithm>
#include <utility>

#include <ATen/ATen.h>

#include "worker/models/clip/preprocessor.h"
#include "worker/models/heads.h"

namespace vtrain::models::qwen_vision {
namespace {

constexpr double kEpsilon = 1e-6;

// Windows of one size, which follow one another among a frame's patches.
struct Windows {
  int64_t count, patches;
};

// A frame's merged tokens, window by window. The windows at its edges are smaller, so there are up
// to four sizes, and each is one batch of attention.
struct WindowOrder {
  WindowOrder(const Config& config, int64_t rows, int64_t columns) {
    const int64_t side = config.window_size / config.grid();
    const auto whole_and_rest = [&](const at::Tensor& cells, int64_t axis) {
      return cells.split_with_sizes({cells.size(axis) / side * side, cells.size(axis) % side},
                                    axis);
    };
    std::vector<at::Tensor> pieces;
    const at::Tensor all = at::arange(rows * columns, at::device(at::kCPU).dtype(at::kLong));
    for (const at::Tensor& band : whole_and_rest(all.view({rows, columns}), 0)) {
      for (const at::Tensor& region : whole_and_rest(band, 1)) {
        if (region.numel() == 0) continue;
        const int64_t height = std::min(side, region.size(0)),
                      width = std::min(side, region.size(1));
        pieces.push_back(region.unfold(0, height, height).unfold(1, width, width).flatten());
        windows.push_back({region.numel() / (height * width),
                           height * width * config.spatial_merge_size * config.spatial_merge_size});
      }
    }
    tokens = at::cat(pieces);
  }

  at::Tensor tokens;  // On the CPU.
  std::vector<Windows> windows;
};

// fp32 [merged tokens, their patches, D / 2]: half turn with the row, and half with the column.
at::Tensor RotaryAngles(const Config& config, int64_t rows, int64_t columns, at::Device device) {
  const int64_t merge = config.spatial_merge_size;
  const at::TensorOptions options = at::device(device).dtype(at::kFloat);
  const at::Tensor places =
      at::cartesian_prod({at::arange(rows * merge, options), at::arange(columns * merge, options)})
          .view({rows, merge, columns, merge, 2})
          .transpose(1, 2)
          .reshape({rows * columns, merge * merge, 2, 1});
  return (places * qwen::Frequencies(config.hidden_size / config.num_heads / 4, 10000, options))
      .flatten(2);
}

}  // namespace

class Layer : public nn::Module {
 public:
  explicit Layer(const Config& config)
      : heads_(config.num_heads),
        norm1_(Add<qwen::RmsNorm>("norm1", config.hidden_size, kEpsilon)),
        qkv_(Add<nn::Linear>("attn.qkv", config.hidden_size, 3 * config.hidden_size)),
        out_(Add<nn::Linear>("attn.proj", config.hidden_size, config.hidden_size)),
        norm2_(Add<qwen::RmsNorm>("norm2", config.hidden_size, kEpsilon)),
        mlp_(Add<qwen::GatedMlp>("mlp", config.hidden_size, config.intermediate_size,
                                 nn::Bias::kLearned)) {}

  // x: [frames, patches, width]
  at::Tensor operator()(const at::Tensor& x, const qwen::Rotation& rotate,
                        const std::vector<Windows>& windows) const {
    std::vector<at::Tensor> qkv = qkv_(norm1_(x)).unflatten(2, {3, heads_, -1}).unbind(2);
    for (const size_t i : {0, 1}) qkv[i] = rotate(qkv[i]).to(x.scalar_type());
    std::vector<at::Tensor> attended;
    int64_t first = 0;
    for (const auto [count, patches] : windows) {
      const auto own = [&](const at::Tensor& all) {
        return all.narrow(1, first, count * patches)
            .reshape({x.size(0) * count, patches, heads_, -1})
            .transpose(1, 2);
      };
      attended.push_back(
          JoinHeads(at::scaled_dot_product_attention(own(qkv[0]), own(qkv[1]), own(qkv[2])))
              .reshape({x.size(0), count * patches, -1}));
      first += count * patches;
    }
    const at::Tensor sum = x + out_(at::cat(attended, 1));
    return sum + mlp_(norm2_(sum));
  }

 private:
  int64_t heads_;
  qwen::RmsNorm& norm1_;
  nn::Linear &qkv_, &out_;
  qwen::RmsNorm& norm2_;
  qwen::GatedMlp& mlp_;
};

Tower::Tower(Config config)
    : config_(std::move(config)),
      patch_embedding_(AddParameter(
          "patch_embed.proj.weight",
          nn::Weight(3, config_.hidden_size,
                     {config_.temporal_patch_size, config_.patch_size, config_.patch_size}))),
      merger_norm_(Add<qwen::RmsNorm>("merger.ln_q", config_.hidden_size, kEpsilon)),
      merger_in_(Add<nn::Linear>("merger.mlp.0", config_.merged_width(), config_.merged_width())),
      merger_out_(
          Add<nn::Linear>("merger.mlp.2", config_.merged_width(), config_.out_hidden_size)) {
  for (int64_t i = 0; i < config_.depth; ++i)
    layers_.push_back(&Add<Layer>(nn::Indexed("blocks", i), config_));
}

// [frames, merged tokens, their patches, (colour, time, y, x)]
at::Tensor Tower::Patches(const at::Tensor& pixels) const {
  const int64_t time = config_.temporal_patch_size, merge = config_.spatial_merge_size,
                side = config_.patch_size;
  const int64_t frames = (pixels.size(0) + time - 1) / time;
  const int64_t rows = pixels.size(1) / config_.grid(), columns = pixels.size(2) / config_.grid();
  const at::Tensor filled =
      at::cat({pixels, pixels[-1].expand({frames * time - pixels.size(0), -1, -1, -1})});
  return clip::Normalised(filled.to(at::kFloat) / 255)
      .to(patch_embedding_.value.scalar_type())
      .view({frames, time, rows, merge, side, columns, merge, side, 3})
      .permute({0, 2, 5, 3, 6, 8, 1, 4, 7})
      .reshape({frames, rows * columns, merge * merge, -1});
}

at::Tensor Tower::operator()(const at::Tensor& pixels) const {
  const int64_t rows = pixels.size(1) / config_.grid(), columns = pixels.size(2) / config_.grid();
  TORCH_CHECK(rows * config_.grid() == pixels.size(1) && columns * config_.grid() == pixels.size(2),
              "the vision tower needs sides that are multiples of ", config_.grid(), ", not ",
              pixels.sizes());
  const WindowOrder order(config_, rows, columns);
  const at::Tensor tokens = order.tokens.to(pixels.device());
  const qwen::Rotation rotation = qwen::Rotation::By(
      RotaryAngles(config_, rows, columns, pixels.device()).index_select(0, tokens).flatten(0, 1),
      at::kFloat);
  at::Tensor x = at::linear(Patches(pixels).index_select(1, tokens).flatten(1, 2),
                            patch_embedding_.value.flatten(1));
  const std::vector<Windows> whole_frame{{1, x.size(1)}};
  for (int64_t i = 0; i < config_.depth; ++i) {
    const bool full = std::ranges::count(config_.fullatt_block_indexes, i) > 0;
    x = (*layers_[i])(x, rotation, full ? whole_frame : order.windows);
  }
  const at::Tensor merged =
      merger_out_(at::gelu(merger_in_(merger_norm_(x).reshape({x.size(0), rows * columns, -1}))));
  return merged.index_select(1, order.tokens.argsort().to(pixels.device()))
      .unflatten(1, {rows, columns});
}

std::map<std::string, at::Tensor> Import(const std::map<std::string, at::Tensor>& published) {
  for (const std::string prefix : {"visual.", "model.visual.", "vit_model."}) {
    std::map<std::string, at::Tensor> own;
    for (const auto& [name, tensor] : published) {
      if (name.starts_with(prefix)) own[name.substr(prefix.size())] = tensor;
    }
    if (!own.empty()) return own;
  }
  return published;
}

}  // namespace vtrain::models::qwen_vision
