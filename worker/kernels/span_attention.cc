#include "worker/kernels/span_attention.h"

#include <optional>
#include <vector>

#include <ATen/ATen.h>

namespace vtrain::kernels {
namespace {

// [n, heads, D] -> [1, heads, n, D]
at::Tensor HeadsFirst(const at::Tensor& x) { return x.transpose(0, 1).unsqueeze(0); }

// The heads that share a key become more queries of one head. Not every fused kernel takes
// grouped queries, and the others keep all the weights.
at::Tensor AttendToAll(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value) {
  const at::Tensor folded = query.unflatten(1, {key.size(1), -1}).transpose(1, 2).flatten(0, 1);
  const at::Tensor result =
      at::scaled_dot_product_attention(HeadsFirst(folded), HeadsFirst(key), HeadsFirst(value));
  return result.squeeze(0)
      .transpose(0, 1)
      .unflatten(0, {query.size(0), -1})
      .transpose(1, 2)
      .flatten(1, 2);
}

// The queries are those of the last keys.
at::Tensor AttendToEarlier(const at::Tensor& query, const at::Tensor& key,
                           const at::Tensor& value) {
  const int64_t queries = query.size(0), keys = key.size(0);
  const auto for_each_head = [&](const at::Tensor& x) {
    return HeadsFirst(x.unsqueeze(2).expand({-1, -1, query.size(1) / x.size(1), -1}).flatten(1, 2));
  };
  std::optional<at::Tensor> mask;
  if (keys > queries)
    mask = at::ones({queries, keys}, query.options().dtype(at::kBool)).tril(keys - queries);
  return at::scaled_dot_product_attention(HeadsFirst(query), for_each_head(key),
                                          for_each_head(value), mask,
                                          /*dropout_p=*/0, /*is_causal=*/!mask)
      .squeeze(0)
      .transpose(0, 1);
}

at::Tensor Joined(const std::vector<at::Tensor>& pieces) {
  return pieces.size() == 1 ? pieces.front() : at::cat(pieces);
}

}  // namespace

at::Tensor SpanAttention(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                         std::span<const Span> spans) {
  if (spans.empty()) return query;
  const int64_t past = key.size(0) - query.size(0);
  std::vector<int64_t> lengths{past};
  for (const Span& span : spans) lengths.push_back(span.length);
  // One split has one gradient. Each slice would have its own, as large as the pack.
  const std::vector<at::Tensor> queries = query.split_with_sizes(at::IntArrayRef(lengths).slice(1));
  const std::vector<at::Tensor> keys = key.split_with_sizes(lengths),
                                values = value.split_with_sizes(lengths);

  std::vector<at::Tensor> seen_keys, seen_values, results;
  if (past > 0) {
    seen_keys = {keys.front()};
    seen_values = {values.front()};
  }
  for (size_t i = 0; i < spans.size(); ++i) {
    const Span& span = spans[i];
    if (span.starts_sample && i > 0) {
      seen_keys.clear();
      seen_values.clear();
    }
    seen_keys.push_back(keys[i + 1]);
    seen_values.push_back(values[i + 1]);
    const bool ordered = span.mode == Span::Mode::kCausal && span.length > 1;
    results.push_back((ordered ? AttendToEarlier : AttendToAll)(queries[i], Joined(seen_keys),
                                                                Joined(seen_values)));
    if (span.mode == Span::Mode::kNoise) {
      seen_keys.pop_back();
      seen_values.pop_back();
    }
  }
  return Joined(results);
}

}  // namespace vtrain::kernels
