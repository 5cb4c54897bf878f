// In a program of its own: once linked, the fake device is LibTorch's accelerator, in a GPU's
// place.
#include <gtest/gtest.h>

#include "tests/support/fake_device.h"
#include "tests/support/tensors.h"
#include "tests/worker/models/drain.h"
#include "tests/worker/models/tiny_architectures.h"

namespace vtrain::models {
namespace {

TEST_P(Architecture, StaysOnItsDevice) {
  for (const int64_t frames : {int64_t{1}, ClipFrames()}) {
    const auto expected = Differentiate(Video(frames), at::kCPU, at::kFloat);
    const int64_t reads = test::HostReads();
    const auto actual = Differentiate(Video(frames), test::FakeDevice(), at::kFloat);
    EXPECT_EQ(test::HostReads(), reads);
    EXPECT_TRUE(test::Close(actual.first, expected.first, 1e-4));
    EXPECT_TRUE(test::Close(actual.second, expected.second, 1e-4));
  }
}

TEST_P(Architecture, StreamsOnItsDevice) {
  const VideoAutoencoder::Compression by = model->compression();
  const Tiling tiling{2 * by.space, by.space, 2 * by.time, model->chunking().exact ? 0 : by.time};
  const auto run = [&](at::Device device) {
    test::Materialize(*model, device);
    const at::Tensor video = Video(by.shortest + 4 * by.time).to(device);
    const int64_t reads = test::HostReads();
    const at::Tensor encoded = Drain(NewEncoder(*model, tiling), video, 9);
    const at::Tensor latent = model->variational() ? encoded.chunk(2, -1).front() : encoded;
    const at::Tensor decoded = Drain(NewDecoder(*model, tiling), latent, 9);
    EXPECT_EQ(test::HostReads(), reads);
    return decoded.cpu();
  };
  EXPECT_TRUE(test::Close(run(test::FakeDevice()), run(at::kCPU), 1e-4));
}

INSTANTIATE_TEST_SUITE_P(Tiny, Architecture, TinyArchitectures(),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace vtrain::models
