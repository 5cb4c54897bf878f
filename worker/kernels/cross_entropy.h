// A language model's head and its loss in one, since all its logits would not fit in memory.
#pragma once

#include <cstdint>

#include <ATen/core/Tensor.h>

namespace vtrain::kernels {

// rows: [n, D]; head: [V, D]; labels: long [n] -> fp32 [n], and 0 for a label outside the head. At
// most about `chunk_logits` exist at a time, also in backward.
at::Tensor HeadCrossEntropy(const at::Tensor& rows, const at::Tensor& head,
                            const at::Tensor& labels, int64_t chunk_logits = int64_t{1} << 25);

}  // namespace vtrain::kernels
