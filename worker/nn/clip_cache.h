// Lets causal layers take a long clip in chunks, with the whole clip's result: each remembers its
// last input frames, and puts them before the next chunk in place of padding.
#pragma once

#include <cstdint>
#include <unordered_map>

#include <ATen/ATen.h>

namespace vtrain::nn {

// What the layers remember of one clip.
struct ClipCache {
  std::unordered_map<const void*, at::Tensor> frames_of_layer;
  bool started = false;
};

// While it lives, layers that run on this thread take their input as the clip's next chunk. The
// chunk spans `latents` latent frames. The last `lookahead` of them are there only for the others
// to see, and start the next chunk again. A first chunk that is not the last must leave two.
class ChunkScope {
 public:
  ChunkScope(ClipCache& cache, int64_t latents, int64_t lookahead);
  ChunkScope(const ChunkScope&) = delete;
  ChunkScope& operator=(const ChunkScope&) = delete;
  ~ChunkScope();

 private:
  friend bool StartsClip();
  friend at::Tensor WithEarlierFrames(const void* layer, const at::Tensor& x, int64_t count);

  ClipCache& cache_;
  int64_t latents_, lookahead_;
};

// Whether a layer's input begins with the clip's first frame, as it does outside any scope.
bool StartsClip();

// x: [B, T, H, W, C], preceded by up to `count` frames that `layer` passed here before.
at::Tensor WithEarlierFrames(const void* layer, const at::Tensor& x, int64_t count);

}  // namespace vtrain::nn
