#pragma once

#include "worker/nn/block.h"

namespace vtrain::parallel {

// From now on the block keeps only its inputs, and runs again during backward, with the same random
// numbers. Attach it before the sharder, whose gathering must lie outside.
void Recompute(nn::Block& block);

}  // namespace vtrain::parallel
