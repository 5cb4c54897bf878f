#include "worker/kernels/pointwise.h"

#include <gtest/gtest.h>

#include "tests/support/tensors.h"
#include "worker/kernels/reference.h"

namespace vtrain::kernels {
namespace {

TEST(Activate, EachKindAloneAndAsAGate) {
  at::manual_seed(1);
  for (const Activation kind : {Activation::kSilu, Activation::kGelu, Activation::kTanhGelu}) {
    for (const int64_t width : {5, 24, 64}) {
      SCOPED_TRACE(testing::Message() << static_cast<int>(kind) << " at " << width);
      const auto with = [kind](auto activate) {
        return [kind, activate](const std::vector<at::Tensor>& t) {
          const std::vector<at::Tensor> halves = t[0].chunk(2, -1);
          return at::cat({activate(t[0], kind, {}), activate(halves[0], kind, halves[1])}, -1);
        };
      };
      for (const double spread : {3, 200}) {
        test::ExpectSameForwardAndBackward(with(Activate), with(reference::Activate),
                                           {spread * at::randn({2, 150, 2 * width})});
      }
    }
  }
}

TEST(AddGated, WithATrainedGateAndAFrozenOne) {
  at::manual_seed(1);
  for (const int64_t width : {5, 48}) {
    const auto with = [](auto add) {
      return [add](const std::vector<at::Tensor>& t) {
        return add(add(t[0], t[1], t[2]), t[1], t[2].detach());
      };
    };
    test::ExpectSameForwardAndBackward(
        with(AddGated), with(reference::AddGated),
        {at::randn({3, 301, width}), at::randn({3, 301, width}), at::randn({3, 1, width})});
  }
}

}  // namespace
}  // namespace vtrain::kernels
