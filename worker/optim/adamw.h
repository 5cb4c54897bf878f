#pragma once

#include <ATen/ATen.h>

namespace vtrain::optim {

struct AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
};

// torch.optim.AdamW over one flat buffer, as a single fused kernel that the host never waits for.
class AdamW {
 public:
  AdamW(at::Tensor values, at::Tensor gradients, const AdamWOptions& options);

  // `update` counts this part's updates from 1.
  void Update(int64_t update, double learning_rate) const;

  // Laid out like the values.
  const at::Tensor& first_moment() const { return first_moment_; }
  const at::Tensor& second_moment() const { return second_moment_; }

 private:
  AdamWOptions options_;
  at::Tensor values_, gradients_, first_moment_, second_moment_;
};

// Scales gradients whose L2 norm is `norm` down to `limit`, as clip_grad_norm_ does.
void ClipGradients(const at::Tensor& gradients, double norm, double limit);

}  // namespace vtrain::optim
