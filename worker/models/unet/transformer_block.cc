#include "worker/models/unet/transformer_block.h"

#include <vector>

#include "worker/kernels/pointwise.h"

namespace vtrain::models::unet {
namespace {

using Axis = TransformerBlock::Axis;

// [B, T, H, W, C] -> [rows, tokens, C]
at::Tensor ToRows(const at::Tensor& x, Axis axis) {
  return axis == Axis::kSpace ? x.flatten(2, 3).flatten(0, 1)
                              : x.movedim(1, 3).contiguous().flatten(0, 2);
}

// The inverse, for a clip with the positions of `like`.
at::Tensor FromRows(const at::Tensor& rows, Axis axis, const at::Tensor& like) {
  const int64_t b = like.size(0), t = like.size(1), h = like.size(2), w = like.size(3);
  return axis == Axis::kSpace ? rows.reshape({b, t, h, w, -1})
                              : rows.reshape({b, h, w, t, -1}).movedim(3, 1).contiguous();
}

}  // namespace

TransformerBlock::TransformerBlock(int64_t channels, const Options& options) : options_(options) {
  constexpr double kEpsilon = 1e-6;
  constexpr int64_t kWidening = 4;
  const int64_t width = options.heads * options.head_width;
  const Span span = options.axis == Axis::kSpace ? Span::kFrame : Span::kClip;
  in_.Append(Add<GroupNorm>("norm", channels, GroupNorm::Options{options.groups, kEpsilon, span}));
  AddProjection(in_, "proj_in", channels, width);
  auto& layer = Add<nn::Module>("transformer_blocks.0");
  norm1_ = &layer.Add<LayerNorm>("norm1", width);
  first_ = &layer.Add<Attention>("attn1", width, options.heads, width);
  norm2_ = &layer.Add<LayerNorm>("norm2", width);
  if (options.disco_attention) {
    across_frames_ = &layer.Add<Attention>("tem_attn", width, options.heads, width);
    StartAtZero(across_frames_->out());
    // DisCo's checkpoints have this norm, but its code uses norm2 instead.
    for (const nn::NamedParameter& unused : layer.Add<LayerNorm>("tem_norm", width).Parameters()) {
      unused.parameter->frozen = true;
    }
  }
  second_ = &layer.Add<Attention>("attn2", width, options.heads,
                                  options.context_width > 0 ? options.context_width : width,
                                  options.sees_image);
  norm3_ = &layer.Add<LayerNorm>("norm3", width);
  widen_ = &layer.Add<nn::Linear>("ff.net.0.proj", width, 2 * kWidening * width);
  narrow_ = &layer.Add<nn::Linear>("ff.net.2", kWidening * width, width);
  nn::Module& last = AddProjection(out_, "proj_out", width, channels);
  if (options.starts_as_identity) StartAtZero(last);
}

nn::Module& TransformerBlock::AddProjection(nn::Sequence& into, const char* name, int64_t in,
                                            int64_t out) {
  const auto append = [&](auto& layer) -> nn::Module& {
    into.Append(layer);
    return layer;
  };
  if (options_.projection == Projection::kLinear) return append(Add<nn::Linear>(name, in, out));
  const std::vector<int64_t> ones(options_.projection == Projection::kConv1d ? 1 : 2, 1);
  return append(Add<TemporalConv>(name, in, out, ones));
}

nn::Tensors TransformerBlock::Forward(const nn::Tensors& inputs) const {
  const at::Tensor& x = inputs[kFeatures];
  const Axis axis = options_.axis;
  at::Tensor rows = ToRows(in_(x), axis);
  at::Tensor normed = (*norm1_)(rows);
  rows = rows + (*first_)(normed, normed);
  if (across_frames_ != nullptr) {
    normed = ToRows(FromRows((*norm2_)(rows), axis, x), Axis::kTime);
    rows = rows + ToRows(FromRows((*across_frames_)(normed, normed), Axis::kTime, x), axis);
  }
  normed = (*norm2_)(rows);
  const at::Tensor context = options_.context_width > 0 ? inputs[kContext].flatten(0, 1) : normed;
  const at::Tensor image = options_.sees_image ? inputs[kImage].flatten(0, 1) : at::Tensor();
  rows = rows + (*second_)(normed, context, image);
  const nn::Tensors value_and_gate = (*widen_)((*norm3_)(rows)).chunk(2, -1);
  rows = rows + (*narrow_)(kernels::Activate(value_and_gate[1], kernels::Activation::kGelu,
                                             value_and_gate[0]));
  return {x + out_(FromRows(rows, axis, x))};
}

}  // namespace vtrain::models::unet
