#include <gtest/gtest.h>

#include "tests/support/fake_device.h"
#include "tests/support/tensors.h"
#include "tests/worker/models/tiny_encoders.h"
#include "worker/models/clip/projected_vision.h"
#include "worker/models/clip/text.h"
#include "worker/models/clip/vision.h"
#include "worker/models/t5/encoder.h"

namespace vtrain::models {
namespace {

void ExpectStaysOnItsDevice(nn::Module& model, const at::Tensor& input,
                            const std::function<at::Tensor(const at::Tensor&)>& forward) {
  const at::NoGradGuard frozen;
  const auto run = [&](at::Device device) {
    test::Materialize(model, device);
    const at::Tensor moved = input.to(device);
    const int64_t reads = test::HostReads();
    const at::Tensor output = forward(moved);
    EXPECT_EQ(test::HostReads(), reads);
    return output.cpu();
  };
  EXPECT_TRUE(test::Close(run(test::FakeDevice()), run(at::kCPU), 1e-4));
}

TEST(Encoders, T5StaysOnItsDevice) {
  for (const bool umt5 : {false, true}) {
    t5::Encoder model(TinyT5(), umt5);
    ExpectStaysOnItsDevice(model, at::arange(40).remainder(20).view({2, 20}),
                           [&](const at::Tensor& ids) { return model.Encode(ids); });
  }
}

TEST(Encoders, ClipStaysOnItsDevice) {
  clip::Vision model(TinyClip());
  ExpectStaysOnItsDevice(model, at::arange(384.0).sin().view({2, 8, 8, 3}),
                         [&](const at::Tensor& pixels) { return model.HiddenStates(pixels, 0); });
}

TEST(Encoders, ClipsProjectionStaysOnItsDevice) {
  clip::ProjectedVision model(TinyClip());
  ExpectStaysOnItsDevice(model, at::arange(384.0).sin().view({2, 8, 8, 3}),
                         [&](const at::Tensor& pixels) { return model.Embedding(pixels); });
}

TEST(Encoders, ClipsTextStaysOnItsDevice) {
  clip::Text model(TinyClipText());
  ExpectStaysOnItsDevice(model, at::arange(20).view({2, 10}),
                         [&](const at::Tensor& ids) { return model.Encode(ids, 0); });
}

}  // namespace
}  // namespace vtrain::models
