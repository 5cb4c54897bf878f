#include "worker/models/unet/residual_block.h"

#include <string>

namespace vtrain::models::unet {

ResidualBlock::ResidualBlock(int64_t in, int64_t out, const Options& options)
    : options_(options),
      norm1_(Add<GroupNorm>(options.names.norm1, in, options.norm)),
      conv1_(AddSpatialConv(*this, options.names.conv1, in, out)),
      time_(Add<nn::Linear>(options.names.time, options.time_width, out)),
      norm2_(Add<GroupNorm>(options.names.norm2, out, options.norm)),
      conv2_(AddSpatialConv(*this, options.names.conv2, out, out)),
      shortcut_(in == out ? nullptr : &AddSpatialConv(*this, options.names.shortcut, in, out, 1)) {
  if (options.starts_as_shortcut) StartAtZero(conv2_);
  if (options.temporal == Temporal::kNone) return;
  const GroupNorm::Options over_clip{options.norm.groups, options.norm.epsilon, Span::kClip};
  const auto add = [&](const std::string& norm, double dropout, const std::string& conv,
                       const std::vector<int64_t>& kernel) {
    temporal_.push_back({&Add<GroupNorm>(norm, out, over_clip), dropout,
                         &Add<TemporalConv>(conv, out, out, kernel)});
  };
  if (options.temporal == Temporal::kDisco) {
    add("tem_norm", 0, "tem_conv", {3});
  } else {
    // The misspelling is the checkpoints', and the rate does not follow the config's.
    constexpr double kDropout = 0.1;
    add("temopral_conv.conv1.0", 0, "temopral_conv.conv1.2", {3, 1, 1});
    for (const char* layer : {"conv2", "conv3", "conv4"}) {
      const std::string name = std::string("temopral_conv.") + layer;
      add(name + ".0", kDropout, name + ".3", {3, 1, 1});
    }
  }
  StartAtZero(*temporal_.back().conv);
}

nn::Tensors ResidualBlock::Forward(const nn::Tensors& inputs) const {
  const at::Tensor& x = inputs[kFeatures];
  at::Tensor y = norm1_.WithSiluInto(std::cref(conv1_), x) +
                 time_(inputs[kTime]).view({x.size(0), 1, 1, 1, -1});
  y = norm2_.WithSiluInto(
      [&](const at::Tensor& z) { return conv2_(at::dropout(z, options_.dropout, training())); }, y);
  if (options_.temporal == Temporal::kDisco) y = AddTemporal(y);
  y = y + (shortcut_ == nullptr ? x : (*shortcut_)(x));
  return {options_.temporal == Temporal::kDynamiCrafter ? AddTemporal(y) : y};
}

at::Tensor ResidualBlock::AddTemporal(const at::Tensor& x) const {
  at::Tensor y = x;
  for (const TemporalLayer& layer : temporal_) {
    y = layer.norm->WithSiluInto(
        [&](const at::Tensor& z) {
          return (*layer.conv)(at::dropout(z, layer.dropout, training()));
        },
        y);
  }
  return x + y;
}

}  // namespace vtrain::models::unet
