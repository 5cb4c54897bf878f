#pragma once

#include <vector>

#include <ATen/ATen.h>

namespace vtrain::optim {

struct AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  // Keeps the moments in host memory. The host may read them only once the device is idle.
  bool offload = false;
};

// Elements of the flat buffers that are updated alike. Those in no range never change.
struct Range {
  int64_t offset;
  int64_t count;
  double rate_multiplier = 1;
  double weight_decay = 0;
};

// A moving average, laid out like the values, if it is defined.
struct Average {
  at::Tensor values;
  double weight_of_new = 0;
};

// torch.optim.AdamW over flat buffers, as one pass for each range, in order. The host never waits
// for it.
class AdamW {
 public:
  AdamW(at::Tensor values, at::Tensor gradients, std::vector<Range> ranges,
        const AdamWOptions& options);

  // `update` counts this part's updates from 1.
  void Update(int64_t update, double learning_rate, double gradient_factor = 1,
              const Average& average = {}) const;

  // Laid out like the values.
  const at::Tensor& first_moment() const { return first_moment_; }
  const at::Tensor& second_moment() const { return second_moment_; }

 private:
  AdamWOptions options_;
  std::vector<Range> ranges_;
  at::Tensor values_, gradients_, first_moment_, second_moment_;
};

// A scalar on their device.
at::Tensor SquaredNorm(const at::Tensor& gradients);

// What gradients whose L2 norm is `norm` are multiplied by to meet `limit`, as in clip_grad_norm_.
double ClippingFactor(double norm, double limit);

}  // namespace vtrain::optim
