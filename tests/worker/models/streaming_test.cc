// Agreement of blended tiles with diffusers is tested in tests/parity.
#include "worker/models/streaming.h"

#include <algorithm>
#include <stdexcept>
#include <vector>

#include <ATen/core/grad_mode.h>
#include <c10/util/ThreadLocalDebugInfo.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "tests/worker/models/drain.h"
#include "worker/models/registry.h"

namespace vtrain::models {
namespace {

using nlohmann::json;

std::unique_ptr<VideoAutoencoder> Create(const char* architecture, const json& config,
                                         at::Device device = test::BestDevice()) {
  auto model = AutoencoderNamed(architecture).create(config);
  test::Materialize(*model, device);
  model->SetTraining(false);
  return model;
}

json WfVae(const json& changes = json::object()) {
  json config{{"latent_dim", 4},
              {"base_channels", 8},
              {"encoder_energy_flow_hidden_size", 8},
              {"decoder_energy_flow_hidden_size", 8},
              {"encoder_num_resblocks", 1},
              {"decoder_num_resblocks", 1},
              {"norm_type", "layernorm"},
              {"t_interpolation", "trilinear"}};
  config.update(changes);
  return config;
}
json Wan() { return {{"base_dim", 8}, {"z_dim", 4}, {"num_res_blocks", 1}}; }
json Hunyuan() {
  return {{"latent_channels", 4},
          {"block_out_channels", {8, 8, 8, 8}},
          {"layers_per_block", 1},
          {"norm_num_groups", 2}};
}

at::Tensor Video(int64_t frames, int64_t height, int64_t width) {
  at::manual_seed(1);
  return at::randn({2, frames, height, width, 3}).tanh().to(test::BestDevice());
}

at::Tensor Mean(const at::Tensor& moments) { return moments.chunk(2, -1).front(); }

void ExpectChunksAreExact(const VideoAutoencoder& model) {
  const at::NoGradGuard no_gradients;
  const auto [time, space, shortest] = model.compression();
  for (const int64_t latents : {1, 2, 3, 4, 7}) {
    const at::Tensor video = Video(1 + (latents - 1) * time, space, 2 * space);
    const at::Tensor moments = model.Encode(video);
    const at::Tensor decoded = model.Decode(Mean(moments));
    for (const int64_t chunk : {1, 2, 3, 8}) {
      SCOPED_TRACE(testing::Message() << latents << " latent frames in chunks of " << chunk);
      const Tiling tiling{.chunk = chunk * time};
      EXPECT_TRUE(
          test::Close(Drain(NewEncoder(model, tiling), video, 1 + 5 * (chunk % 2)), moments, 1e-5));
      EXPECT_TRUE(test::Close(
          Drain(NewDecoder(model, tiling), Mean(moments), 1 + 5 * (latents % 2)), decoded, 1e-5));
    }
  }
}

TEST(CachedChunks, StableDiffusion) {
  ExpectChunksAreExact(*Create("sd_vae", {{"block_out_channels", {8, 8}}, {"norm_num_groups", 2}}));
}

TEST(CachedChunks, Wan21) { ExpectChunksAreExact(*Create("wan", Wan())); }

TEST(CachedChunks, Wan22) {
  json config = Wan();
  config.update({{"is_residual", true}, {"patch_size", 2}});
  ExpectChunksAreExact(*Create("wan", config));
}

TEST(CachedChunks, WfVaeThatLooksAhead) { ExpectChunksAreExact(*Create("wf_vae", WfVae())); }

TEST(CachedChunks, WfVaeThatRepeatsFrames) {
  ExpectChunksAreExact(*Create("wf_vae", WfVae({{"t_interpolation", "nearest"}})));
}

TEST(CachedChunks, WfVaeOfEightFrames) {
  ExpectChunksAreExact(
      *Create("wf_vae", WfVae({{"l1_dowmsample_block", "Spatial2xTime2x3DDownsample"}})));
}

TEST(CachedChunks, AreNotClaimedUnderGroupNorm) {
  EXPECT_FALSE(AutoencoderNamed("wf_vae").create({{"norm_type", "groupnorm"}})->chunking().exact);
}

TEST(Streams, ShareNothingWithEachOtherOrWithWholeClips) {
  const at::NoGradGuard no_gradients;
  const auto model = Create("wf_vae", WfVae());
  const at::Tensor latent = Mean(model->Encode(Video(17, 24, 40)));
  const Tiling small{.tile = 16, .tile_overlap = 8, .chunk = 4};
  const at::Tensor whole = model->Decode(latent);
  const at::Tensor tiled = Drain(NewDecoder(*model, small), latent, 1);
  EXPECT_FALSE(test::Close(tiled, whole, 1e-3));

  const auto unfinished = NewDecoder(*model, {.tile = 32, .chunk = 8});
  EXPECT_TRUE(unfinished->Push(latent).defined());
  EXPECT_TRUE(model->Decode(latent).equal(whole));
  EXPECT_TRUE(Drain(NewDecoder(*model, small), latent, 2).equal(tiled));
  EXPECT_TRUE(
      test::Close(Drain(NewDecoder(*model, {.tile = 40, .chunk = 4}), latent, 1), whole, 1e-5));
}

// Like DC-AE in its sizes, but each latent position stands alone, so that no tiling changes it.
class Pooling final : public VideoAutoencoder {
 public:
  Compression compression() const override { return {4, 2, 8}; }
  std::string last_layer() const override { return ""; }
  json Config() const override { return {}; }
  at::Tensor Encode(const at::Tensor& video) const override {
    EXPECT_GE(video.size(1), 8);
    return video.slice(1, 3, {}, 4).slice(2, 0, {}, 2).slice(3, 1, {}, 2).clone();
  }
  at::Tensor Decode(const at::Tensor& latent) const override {
    EXPECT_GE(latent.size(1), 2);
    return latent.repeat_interleave(4, 1).repeat_interleave(2, 2).repeat_interleave(2, 3);
  }
};

TEST(BlendedWindows, PutEveryFrameInItsPlaceWithoutTooShortAWindow) {
  const Pooling model;
  for (const Tiling tiling : {Tiling{0, 0, 8, 0}, Tiling{4, 2, 8, 4}, Tiling{8, 2, 16, 4}}) {
    for (int64_t frames = 8; frames <= 44; frames += 4) {
      const at::Tensor video = Video(frames, 6, 14);
      const at::Tensor latent = model.Encode(video);
      EXPECT_TRUE(test::Close(Drain(NewEncoder(model, tiling), video, 3), latent, 1e-6)) << frames;
      EXPECT_TRUE(
          test::Close(Drain(NewDecoder(model, tiling), latent, 1), model.Decode(latent), 1e-6));
    }
  }
}

// Counts the bytes of the CPU tensors that are made on this thread.
struct TensorMemory final : c10::MemoryReportingInfoBase {
  void reportMemoryUsage(void*, int64_t change, size_t, size_t, c10::Device) override {
    now += change;
    peak = std::max(peak, now);
  }
  bool memoryProfilingEnabled() const override { return true; }

  int64_t now = 0, peak = 0;
};

int64_t PeakBytes(const VideoAutoencoder& model, const Tiling& tiling, int64_t frames) {
  const auto memory = std::make_shared<TensorMemory>();
  const c10::DebugInfoGuard counting(c10::DebugInfoKind::PROFILER_STATE, memory);
  const auto encoder = NewEncoder(model, tiling), decoder = NewDecoder(model, tiling);
  const auto decode = [&](const at::Tensor& moments) {
    if (moments.defined()) decoder->Push(Mean(moments));
  };
  for (int64_t i = 0; i < frames; ++i) decode(encoder->Push(at::ones({1, 1, 16, 24, 3})));
  decode(encoder->Finish());
  decoder->Finish();
  return memory->peak;
}

TEST(Streams, PeakMemoryDoesNotGrowWithLength) {
  const std::pair<std::unique_ptr<VideoAutoencoder>, Tiling> cases[] = {
      {Create("wan", Wan(), at::kCPU), Tiling{.chunk = 4}},
      {Create("wf_vae", WfVae(), at::kCPU), Tiling{.tile = 16, .tile_overlap = 8, .chunk = 4}},
      {Create("hunyuan", Hunyuan(), at::kCPU), Tiling{.chunk = 8, .chunk_overlap = 4}}};
  for (const auto& [model, tiling] : cases) {
    const int64_t short_peak = PeakBytes(*model, tiling, 33);
    EXPECT_GT(short_peak, 0);
    EXPECT_LE(PeakBytes(*model, tiling, 97), short_peak);
  }
}

TEST(Streams, NameWhatTheyRefuse) {
  const auto model = Create("wan", Wan());
  const std::pair<Tiling, const char*> cases[] = {
      {{0, 0, 0, 0}, "chunk: must be at least 4"},
      {{0, 0, 6, 0}, "chunk: must be a multiple of 4"},
      {{20, 0, 4, 0}, "tile: must be a multiple of 8"},
      {{16, 16, 4, 0}, "tile_overlap: must be at most half"},
      {{0, 0, 8, 4}, "chunk_overlap: has no use"},
      {{0, 0, 4, 0}, "frames: the model cannot take 7"}};
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { Drain(NewEncoder(*model, refused.first), Video(7, 8, 8), 7); },
                testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(refused.second)));
  }
}

}  // namespace
}  // namespace vtrain::models
