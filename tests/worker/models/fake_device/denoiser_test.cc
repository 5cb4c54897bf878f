#include <gtest/gtest.h>

#include "tests/support/fake_device.h"
#include "tests/worker/models/tiny_denoiser.h"
#include "worker/diffusion/ddpm.h"
#include "worker/diffusion/flow.h"

namespace vtrain::models {
namespace {

// `work` gets inputs on each device in turn.
void ExpectToStayOnTheDevice(int64_t batch,
                             const std::function<at::Tensor(const Denoiser::Inputs&)>& work) {
  const at::Tensor expected = work(TinyInputs(batch, at::kCPU));
  const int64_t reads = test::HostReads();
  const at::Tensor actual = work(TinyInputs(batch, test::FakeDevice()));
  EXPECT_EQ(test::HostReads(), reads);
  EXPECT_EQ(actual.device(), test::FakeDevice());
  EXPECT_TRUE(test::Close(actual, expected, 1e-5));
}

TEST(WanTransformer, StaysOnItsDevice) {
  const auto model = TinyDenoiser();
  for (const int64_t batch : {1, 2}) {
    ExpectToStayOnTheDevice(batch, [&](const Denoiser::Inputs& inputs) {
      test::Materialize(*model, inputs.latent.device());
      return PredictionAndGradients(*model, inputs);
    });
  }
}

TEST(Objectives, StayOnTheirDevice) {
  for (const auto& objective : {diffusion::NewFlow({true}), diffusion::NewDdpm({true})}) {
    ExpectToStayOnTheDevice(2, [&](const Denoiser::Inputs& inputs) {
      const auto noise = [&] { return inputs.latent.sin(); };
      const auto noised = objective->AddNoise(inputs.latent, noise(), inputs.timesteps / 1000);
      return objective->NewSampler({4, 1, 1})->Step(0, noised.input, noised.target, noise);
    });
  }
}

}  // namespace
}  // namespace vtrain::models
