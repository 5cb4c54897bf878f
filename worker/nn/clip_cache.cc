#include "worker/nn/clip_cache.h"

#include <algorithm>

namespace vtrain::nn {
namespace {

thread_local const ChunkScope* current = nullptr;

}  // namespace

ChunkScope::ChunkScope(ClipCache& cache, int64_t latents, int64_t lookahead)
    : cache_(cache), latents_(latents), lookahead_(lookahead) {
  TORCH_CHECK(current == nullptr, "ChunkScope: scopes do not nest");
  current = this;
}

ChunkScope::~ChunkScope() {
  cache_.started = true;
  current = nullptr;
}

bool StartsClip() { return current == nullptr || !current->cache_.started; }

at::Tensor WithEarlierFrames(const void* layer, const at::Tensor& x, int64_t count) {
  if (current == nullptr) return x;
  at::Tensor& kept = current->cache_.frames_of_layer[layer];
  const at::Tensor joined = kept.defined() ? at::cat({kept, x}, 1) : x;
  int64_t end = joined.size(1);
  if (current->lookahead_ > 0) {
    // The clip's first latent frame is one frame at every layer; the others are equally many.
    const int64_t single = StartsClip() ? 1 : 0;
    end -= current->lookahead_ * (x.size(1) - single) / (current->latents_ - single);
  }
  // A copy, since a view would keep the whole chunk alive.
  kept = joined.slice(1, std::max<int64_t>(0, end - count), end).clone();
  return joined;
}

}  // namespace vtrain::nn
