// Runs the GPU's side of the fused kernels on the fake device: the same teams, with a fibre in
// place of each of a warp's threads.
#include <array>
#include <functional>
#include <vector>

#include <c10/util/Exception.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <ucontext.h>

#include "tests/support/fake_device.h"
#include "tests/support/tensors.h"
#include "worker/kernels/adamw_step.h"
#include "worker/kernels/fused/launch.h"
#include "worker/kernels/fused/warp_team.h"
#include "worker/kernels/norms.h"
#include "worker/kernels/pointwise.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels::fused {
namespace {

// Lanes take turns, each up to its next exchange.
class Warp {
 public:
  static void Run(std::function<void(int lane)> body) {
    Warp& warp = Only();
    warp.body_ = std::move(body);
    warp.finished_ = 0;
    for (Lane& lane : warp.lanes_) {
      getcontext(&lane.context);
      lane.context.uc_stack = {.ss_sp = lane.stack.data(), .ss_size = lane.stack.size()};
      lane.context.uc_link = &warp.scheduler_;
      makecontext(&lane.context, Start, 0);
    }
    for (; warp.finished_ == 0; ++warp.round_) {
      for (warp.current_ = 0; warp.current_ < kWarpLanes; ++warp.current_)
        swapcontext(&warp.scheduler_, &warp.lanes_[warp.current_].context);
    }
    EXPECT_EQ(warp.finished_, kWarpLanes) << "on a GPU, the other lanes would wait for ever";
  }

  static float Exchange(float value, int mask) {
    Warp& warp = Only();
    const size_t side = warp.round_ % 2;
    warp.lanes_[warp.current_].offered[side] = value;
    swapcontext(&warp.lanes_[warp.current_].context, &warp.scheduler_);
    return warp.lanes_[warp.current_ ^ mask].offered[side];
  }
  static float Exp(float x) { return std::exp(x); }

 private:
  struct Lane {
    ucontext_t context{};
    std::vector<char> stack = std::vector<char>(1 << 16);
    std::array<float, 2> offered{};
  };

  static Warp& Only() {
    static Warp warp;
    return warp;
  }
  static void Start() {
    Only().body_(Only().current_);
    ++Only().finished_;
  }

  std::function<void(int lane)> body_;
  std::array<Lane, kWarpLanes> lanes_;
  ucontext_t scheduler_{};
  size_t round_ = 0;
  int current_ = 0, finished_ = 0;
};

template <typename Type>
void RunInWarps(const Op& op) {
  std::visit(
      [](const auto& one) {
        Warp::Run([&](int lane) {
          for (int64_t number = 0; number < one.tiling.teams(); ++number)
            one(WarpTeam<Type, Warp>{lane}, number);
        });
      },
      op);
}

class WarpTest : public testing::TestWithParam<at::ScalarType>, public c10::WarningHandler {
 protected:
  WarpTest() {
    at::manual_seed(1);
    SetBackendOfFakeDevice([this](const Op& op, Stored stored) {
      ++launches_;
      if (stored == Stored::kFloat) RunInWarps<float>(op);
      if (stored == Stored::kBFloat16) RunInWarps<c10::BFloat16>(op);
      if (stored == Stored::kHalf) RunInWarps<c10::Half>(op);
    });
  }
  ~WarpTest() override { SetBackendOfFakeDevice(nullptr); }

  void process(const c10::Warning& warning) override { warnings_.push_back(warning.msg()); }

  static at::Tensor Random(at::IntArrayRef shape) {
    return at::randn(shape).to(test::FakeDevice(), GetParam());
  }

  // The first call checks the kernel, in both directions. Later ones use it, and wait for nothing.
  void ExpectServes(const std::function<at::Tensor()>& fused, const at::Tensor& expected) {
    fused();
    EXPECT_THAT(warnings_, testing::IsEmpty());
    const int64_t launches = launches_, reads = test::HostReads();
    const at::Tensor result = fused();
    EXPECT_GT(launches_, launches);
    EXPECT_EQ(test::HostReads(), reads);
    EXPECT_TRUE(test::Close(result.cpu(), expected.cpu(), GetParam() == at::kFloat ? 1e-5 : 2e-2));
  }

  int64_t launches_ = 0;
  std::vector<std::string> warnings_;

 private:
  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

TEST_P(WarpTest, RowNorm) {
  const at::Tensor x = Random({19, 141}), weight = Random({141});
  ExpectServes([&] { return RowNorm(x, weight, {}, {.silu = true}); },
               reference::RowNorm(x, weight, {}, {.silu = true}));
}

TEST_P(WarpTest, GroupNorm) {
  const at::Tensor x = Random({2, 19, 141}), weight = Random({141}), bias = Random({141});
  ExpectServes([&] { return GroupNorm(x, weight, bias, {3, 1e-6}); },
               reference::GroupNorm(x, weight, bias, {3, 1e-6}));
}

TEST_P(WarpTest, Activate) {
  const at::Tensor x = Random({19, 141});
  ExpectServes([&] { return Activate(x, Activation::kGelu); }, at::gelu(x));
}

TEST_P(WarpTest, AddGated) {
  const at::Tensor x = Random({2, 19, 141}), update = Random({2, 19, 141}),
                   gate = Random({2, 1, 141});
  ExpectServes([&] { return AddGated(x, update, gate); }, x + update * gate);
}

TEST_P(WarpTest, AdamWStep) {
  const at::Tensor start = Random({5, 1001}).abs().to(at::kFloat);
  const auto after = [&](auto step) {
    const at::Tensor all = start.clone();
    step({all[0], all[1], all[2], all[3], all[4]}, {3, 0.1, 0.9, 0.99, 1e-8, 0.1, 0.5, 0.25});
    return all;
  };
  ExpectServes([&] { return after(kernels::AdamWStep); }, after(reference::AdamWStep));
}

TEST_P(WarpTest, AWrongKernelIsReportedOnceAndReplaced) {
  SetBackendOfFakeDevice([](Op op, Stored stored) {
    std::get<ActivateOp>(op).kind = Activation::kSilu;
    if (stored == Stored::kFloat) RunInWarps<float>(op);
    TORCH_CHECK(stored == Stored::kFloat, "no kernel image is available");
  });
  const at::Tensor x = Random({19, 141});
  for (int i = 0; i < 2; ++i)
    EXPECT_TRUE(Activate(x, Activation::kGelu).cpu().equal(at::gelu(x).cpu()));
  EXPECT_THAT(warnings_, testing::ElementsAre(testing::HasSubstr("Activate kernel")));
}

INSTANTIATE_TEST_SUITE_P(, WarpTest, testing::Values(at::kFloat, at::kBFloat16, at::kHalf),
                         [](const auto& given) { return c10::toString(given.param); });

}  // namespace
}  // namespace vtrain::kernels::fused
