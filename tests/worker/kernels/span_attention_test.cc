#include "worker/kernels/span_attention.h"

#include <gtest/gtest.h>

#include "common/random_key.h"
#include "tests/support/tensors.h"

namespace vtrain::kernels {
namespace {

std::vector<Span> RandomPack(RandomKey key) {
  std::vector<Span> spans(1 + key.Below(12));
  for (uint64_t i = 0; Span& span : spans) {
    const RandomKey own = key.With(i++);
    span = {1 + own.With("length").Below(20), static_cast<Span::Mode>(own.With("mode").Below(3)),
            own.With("start").Below(4) == 0};
  }
  spans.front().starts_sample = true;
  return spans;
}

// Lance's rule, token by token.
at::Tensor DenseMask(const std::vector<Span>& spans) {
  struct Token {
    int sample, span;
    Span::Mode mode;
  };
  std::vector<Token> tokens;
  for (int sample = 0, number = 0; const Span& span : spans) {
    sample += span.starts_sample ? 1 : 0;
    tokens.insert(tokens.end(), span.length, {sample, number++, span.mode});
  }
  const at::Tensor mask = at::empty({std::ssize(tokens), std::ssize(tokens)}, at::kBool);
  auto sees = mask.accessor<bool, 2>();
  for (int q = 0; q < std::ssize(tokens); ++q) {
    for (int k = 0; k < std::ssize(tokens); ++k) {
      const bool together = tokens[q].span == tokens[k].span;
      sees[q][k] = tokens[q].sample == tokens[k].sample &&
                   (k <= q || (together && tokens[k].mode != Span::Mode::kCausal)) &&
                   (together || tokens[k].mode != Span::Mode::kNoise);
    }
  }
  return mask;
}

at::Tensor DenseAttention(const std::vector<at::Tensor>& qkv, const at::Tensor& mask) {
  const auto per_head = [&](const at::Tensor& x) {
    return x.repeat_interleave(qkv[0].size(1) / x.size(1), 1).transpose(0, 1);
  };
  const at::Tensor scores =
      per_head(qkv[0]).matmul(per_head(qkv[1]).mT()) / std::sqrt(qkv[0].size(2));
  return scores.masked_fill(~mask, -INFINITY).softmax(2).matmul(per_head(qkv[2])).transpose(0, 1);
}

TEST(SpanAttention, EqualsTheDenseMaskOnRandomPacks) {
  at::manual_seed(1);
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    std::vector<Span> spans = RandomPack(RandomKey(seed));
    // If each token saw only itself, two gradients would be zero, and have no relative error.
    if (!DenseMask(spans).tril(-1).any().item<bool>())
      spans.push_back({2, Span::Mode::kFull, true});
    const at::Tensor mask = DenseMask(spans);
    const int64_t tokens = mask.size(0), key_heads = 1 << seed % 3;
    test::ExpectSameForwardAndBackward(
        [&](const std::vector<at::Tensor>& t) { return SpanAttention(t[0], t[1], t[2], spans); },
        [&](const std::vector<at::Tensor>& t) { return DenseAttention(t, mask); },
        {at::randn({tokens, 4, 8}), at::randn({tokens, key_heads, 8}),
         at::randn({tokens, key_heads, 8})});
  }
}

TEST(SpanAttention, LongerKeysAreTheFirstSamplesPast) {
  const std::vector<Span> spans{{5, Span::Mode::kFull, true},
                                {3, Span::Mode::kCausal},
                                {4, Span::Mode::kNoise},
                                {2, Span::Mode::kFull, true}};
  const at::Tensor qkv = at::randn({3, 14, 2, 8}).to(test::BestDevice());
  EXPECT_TRUE(
      test::Close(SpanAttention(qkv[0].slice(0, 5), qkv[1], qkv[2], std::span(spans).subspan(1)),
                  SpanAttention(qkv[0], qkv[1], qkv[2], spans).slice(0, 5), 1e-5));
}

// A mask over this pack would take 16 GB as floats.
TEST(SpanAttention, TakesAPackOf65536Tokens) {
  const std::vector<Span> spans(256, {256, Span::Mode::kCausal, true});
  const at::Tensor x = at::randn({65536, 1, 8}).to(test::BestDevice()).requires_grad_();
  const at::Tensor result = SpanAttention(x, x, x, spans);
  result.sum().backward();
  EXPECT_TRUE(test::Close(result[65536 - 256], x[65536 - 256], 1e-5));
  EXPECT_TRUE(x.grad().isfinite().all().item<bool>());
}

}  // namespace
}  // namespace vtrain::kernels
