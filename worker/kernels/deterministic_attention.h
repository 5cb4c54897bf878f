#pragma once

namespace vtrain::kernels {

// From now on, attention on a GPU uses the flash and the memory-efficient kernel, whose memory is
// linear in the tokens, and their backward passes add in a fixed order. It holds for every caller
// of ATen's attention in the process, and changes no other operator.
void UseDeterministicFusedAttention();

}  // namespace vtrain::kernels
