#include "worker/models/streaming.h"

#include <algorithm>
#include <map>
#include <string>

#include <ATen/core/grad_mode.h>

#include "common/progress.h"
#include "worker/models/config_reader.h"
#include "worker/models/frame_queue.h"
#include "worker/models/spatial_tiles.h"
#include "worker/nn/clip_cache.h"

namespace vtrain::models {
namespace {

// The tiling as it looks on one side of the model: the video's or the latent's.
struct Side {
  int64_t FramesOf(int64_t latents) const { return latents * unit; }

  int64_t unit;      // Frames for each latent frame.
  int64_t shortest;  // Of the clips that are no single frame.
  TileSpan space, time;
};

// One direction through the model.
class Pass : public Stream {
 public:
  Pass(const VideoAutoencoder& model, const Tiling& tiling, bool decodes)
      : lead(model.compression().shortest == 1 ? 1 : 0), model_(model), decodes_(decodes) {
    const auto [time, space, shortest] = model.compression();
    const Side video{time,
                     shortest,
                     {tiling.tile, tiling.tile - tiling.tile_overlap},
                     {tiling.chunk, tiling.chunk - tiling.chunk_overlap}};
    const Side latent{1, (shortest + time - 1) / time, video.space / space, video.time / time};
    in = decodes ? latent : video;
    out = decodes ? video : latent;
  }

  at::Tensor Push(const at::Tensor& frames) final {
    const at::NoGradGuard no_gradients;
    input.Push(frames);
    if (frames.defined()) pushed_ += frames.size(1);
    while (Step(/*ended=*/false)) progress::Tick();
    return output.Pop(output.size());
  }

  at::Tensor Finish() final {
    const at::NoGradGuard no_gradients;
    Require(pushed_ == 1 || (pushed_ >= in.shortest && (pushed_ - in.shortest) % in.unit == 0),
            "frames", "the model cannot take " + std::to_string(pushed_));
    while (input.size() > 0) Step(/*ended=*/true);
    return output.Pop(output.size());
  }

 protected:
  // Moves one chunk from the input to the output, unless it needs more input.
  virtual bool Step(bool ended) = 0;

  at::Tensor Run(const at::Tensor& x) const {
    return decodes_ ? model_.Decode(x) : model_.Encode(x);
  }

  // 1 where the clip's first frame has a latent frame to itself.
  const int64_t lead;
  Side in{}, out{};
  FrameQueue input, output;

 private:
  const VideoAutoencoder& model_;
  bool decodes_;
  int64_t pushed_ = 0;
};

class CachedChunks final : public Pass {
 public:
  CachedChunks(const VideoAutoencoder& model, const Tiling& tiling, bool decodes)
      : Pass(model, tiling, decodes),
        lookahead_(decodes ? model.chunking().decoder_lookahead : 0) {}

 private:
  bool Step(bool ended) override {
    const int64_t first = caches_.empty() ? lead : 0;
    const int64_t lookahead = ended ? 0 : lookahead_;
    const int64_t count = ended ? input.size() : first + in.time.size;
    if (input.size() < count + in.FramesOf(lookahead)) return false;
    const at::Tensor chunk = input.Peek(count + in.FramesOf(lookahead));
    const at::Tensor result =
        MapTiles(chunk, in.space, out.space, [&](size_t index, const at::Tensor& tile) {
          const nn::ChunkScope scope(caches_[index], first + (chunk.size(1) - first) / in.unit,
                                     lookahead);
          return Run(tile);
        });
    output.Push(result.slice(1, 0, result.size(1) - out.FramesOf(lookahead)));
    input.Pop(count);
    return true;
  }

  int64_t lookahead_;
  std::map<size_t, nn::ClipCache> caches_;  // One for each tile.
};

// Each window is a clip of its own. With a lead, it begins one frame early, and drops that frame's
// output.
class BlendedWindows final : public Pass {
 public:
  using Pass::Pass;

 private:
  bool Step(bool ended) override {
    if (!ended && input.size() <= in.time.size) return false;
    const bool first = !previous_.defined();
    if (first && input.size() <= in.time.size) {
      output.Push(RunTiles(input.Pop(input.size())));
      return true;
    }
    const at::Tensor frames = input.Peek(lead + in.time.size);
    // A last window that is too short for the model borrows frames from the one before.
    const int64_t borrowed = std::max<int64_t>(0, in.shortest - frames.size(1));
    const at::Tensor window =
        borrowed == 0 ? frames : at::cat({passed_.slice(1, -borrowed), frames}, 1);
    passed_ = input.Pop(in.time.stride);
    if (frames.size(1) == lead) return true;
    const at::Tensor result =
        RunTiles(window).slice(1, (first ? 0 : lead) + out.FramesOf(borrowed / in.unit));
    if (!first) BlendInto(result, previous_, 1, out.time.overlap());
    output.Push(result.slice(1, 0, (first ? lead : 0) + out.time.stride));
    previous_ = result;
    return true;
  }

  at::Tensor RunTiles(const at::Tensor& x) const {
    return MapTiles(x, in.space, out.space,
                    [&](size_t, const at::Tensor& tile) { return Run(tile); });
  }

  at::Tensor previous_;  // The last window's output.
  at::Tensor passed_;    // The input before this window.
};

void CheckSpan(const std::string& key, int64_t size, int64_t overlap, int64_t unit) {
  const std::string multiple = "must be a multiple of " + std::to_string(unit) + " for this model";
  Require(size >= 0 && size % unit == 0, key, multiple);
  Require(overlap >= 0 && overlap % unit == 0, key + "_overlap", multiple);
  Require(overlap <= size / 2, key + "_overlap",
          "must be at most half of the " + key + ", which is " + std::to_string(size));
}

std::unique_ptr<Stream> NewStream(const VideoAutoencoder& model, const Tiling& tiling,
                                  bool decodes) {
  const auto [time, space, shortest] = model.compression();
  const int64_t least = std::max(time, shortest);
  Require(tiling.chunk >= least, "chunk",
          "must be at least " + std::to_string(least) + " for this model");
  CheckSpan("tile", tiling.tile, tiling.tile_overlap, space);
  CheckSpan("chunk", tiling.chunk, tiling.chunk_overlap, time);
  if (!model.chunking().exact) return std::make_unique<BlendedWindows>(model, tiling, decodes);
  Require(tiling.chunk_overlap == 0, "chunk_overlap", "has no use: this model's chunks are exact");
  return std::make_unique<CachedChunks>(model, tiling, decodes);
}

int64_t RoundUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

Tiling UsualTiling(const VideoAutoencoder& model, int64_t height, int64_t width) {
  constexpr int64_t kLargestWholeFrame = 1280 * 768;
  const auto [time, space, shortest] = model.compression();
  // The other models were published for, and are used with, windows of about this size.
  if (!model.chunking().exact)
    return {.tile = RoundUp(256, space), .chunk = RoundUp(std::max<int64_t>(32, shortest), time)};
  return {.tile = height * width > kLargestWholeFrame ? RoundUp(512, space) : 0,
          .chunk = RoundUp(8, time)};
}

int64_t PaddedLength(const VideoAutoencoder& model, int64_t frames) {
  const auto [time, space, shortest] = model.compression();
  return frames == 1 ? 1 : shortest + RoundUp(std::max<int64_t>(0, frames - shortest), time);
}

std::unique_ptr<Stream> NewEncoder(const VideoAutoencoder& model, const Tiling& tiling) {
  return NewStream(model, tiling, /*decodes=*/false);
}

std::unique_ptr<Stream> NewDecoder(const VideoAutoencoder& model, const Tiling& tiling) {
  return NewStream(model, tiling, /*decodes=*/true);
}

}  // namespace vtrain::models
