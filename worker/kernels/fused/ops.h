// Every fused kernel. This needs no LibTorch, so nvcc compiles it in seconds.
#pragma once

#include <variant>

#include "worker/kernels/fused/activations.h"
#include "worker/kernels/fused/adamw.h"
#include "worker/kernels/fused/group_norm.h"
#include "worker/kernels/fused/row_norm.h"

namespace vtrain::kernels::fused {

using Op = std::variant<ActivateOp, AdamWOp, AddGatedOp, GroupNormOp, GroupTotalsOp, RowNormOp>;

enum class Stored : uint8_t { kFloat, kBFloat16, kHalf };

// For floats alone.
void RunOnCpu(const Op& op);
// Queues it on a cudaStream_t. Returns null, or why it could not.
const char* RunOnGpu(const Op& op, Stored stored, void* stream);

}  // namespace vtrain::kernels::fused
