// Attention over a pack of samples, without a mask over the pack.
#pragma once

#include <cstdint>
#include <span>

#include <ATen/ATen.h>

namespace vtrain::kernels {

// A run of tokens. It sees its sample's earlier spans, but for those of noise, and itself.
struct Span {
  enum class Mode : uint8_t {
    kCausal,  // Of itself, a token sees only those up to its own.
    kFull,
    kNoise,  // As kFull, but no other span sees it.
  };
  int64_t length = 0;
  Mode mode = Mode::kCausal;
  bool starts_sample = false;
};

// query: [N, heads, D]; key, value: [N, key_heads, D] -> [N, heads, D]. The spans' lengths add up
// to N. Time and memory follow the samples' own lengths. If there are more keys and values than
// that, the first ones are the first sample's past, which all its spans see.
at::Tensor SpanAttention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                         std::span<const Span> spans);

}  // namespace vtrain::kernels
