#include "worker/kernels/cross_entropy.h"

#include <algorithm>
#include <limits>

#include <ATen/ATen.h>
#include <torch/csrc/autograd/custom_function.h>

namespace vtrain::kernels {
namespace {

using torch::autograd::AutogradContext, torch::autograd::variable_list;

// The logits of some of the head's tokens. Chunks run along the vocabulary, so that each piece of
// the head's gradient is computed once, and is not summed in a narrow type.
struct Chunk {
  Chunk(const at::Tensor& rows, const at::Tensor& whole_head, const at::Tensor& labels,
        int64_t first, int64_t most)
      : head(whole_head.slice(0, first, first + most)),
        logits(at::linear(rows, head).to(at::kFloat)),
        place((labels - first).clamp(0, head.size(0) - 1).unsqueeze(1)),
        has_label(place == (labels - first).unsqueeze(1)) {}

  at::Tensor head, logits;
  at::Tensor place, has_label;  // [n, 1]
};

struct Function : torch::autograd::Function<Function> {
  static at::Tensor forward(AutogradContext* context, const at::Tensor& rows,
                            const at::Tensor& head, const at::Tensor& labels, int64_t width) {
    at::Tensor of_label = at::zeros({rows.size(0), 1}, rows.options().dtype(at::kFloat));
    at::Tensor log_sum = at::full_like(of_label, -std::numeric_limits<float>::infinity());
    for (int64_t first = 0; first < head.size(0); first += width) {
      const Chunk chunk(rows, head, labels, first, width);
      log_sum = at::logaddexp(log_sum, chunk.logits.logsumexp(1, /*keepdim=*/true));
      of_label = at::where(chunk.has_label, chunk.logits.gather(1, chunk.place), of_label);
    }
    context->save_for_backward({rows, head, labels, log_sum});
    context->saved_data["width"] = width;
    return (log_sum - of_label).squeeze(1);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const variable_list saved = context->get_saved_variables();
    const at::Tensor &rows = saved[0], &head = saved[1], &labels = saved[2], &log_sum = saved[3];
    const int64_t width = context->saved_data["width"].toInt();
    at::Tensor of_rows = at::zeros_like(rows, at::kFloat);
    const at::Tensor of_head = context->needs_input_grad(1) ? at::empty_like(head) : at::Tensor();
    for (int64_t first = 0; first < head.size(0); first += width) {
      const Chunk chunk(rows, head, labels, first, width);
      const at::Tensor of_logits =
          chunk.logits.sub_(log_sum)
              .exp_()
              .scatter_add_(1, chunk.place, -chunk.has_label.to(at::kFloat))
              .mul_(gradients[0].unsqueeze(1))
              .to(rows.scalar_type());
      of_rows += of_logits.mm(chunk.head);
      if (of_head.defined()) of_head.slice(0, first, first + width).copy_(of_logits.t().mm(rows));
    }
    return {of_rows.to(rows.scalar_type()), of_head, {}, {}};
  }
};

}  // namespace

at::Tensor HeadCrossEntropy(const at::Tensor& rows, const at::Tensor& head,
                            const at::Tensor& labels, int64_t chunk_logits) {
  const int64_t width = std::max<int64_t>(chunk_logits / std::max<int64_t>(rows.size(0), 1), 1);
  return at::where((labels >= 0) & (labels < head.size(0)),
                   Function::apply(rows, head, labels, width), 0);
}

}  // namespace vtrain::kernels
