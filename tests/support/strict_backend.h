#pragma once

#include <functional>

#include "worker/parallel/group.h"

namespace vtrain::test {

// Runs `body` as each rank of a group, on threads, over a backend that shows the mistakes that
// NCCL punishes and Gloo hides. A collective happens only inside wait(), and its tensor holds NaN
// until then. The test fails if the tensor is written meanwhile, if a collective is never waited
// for, or if the ranks' sequences of collectives differ.
void RunRanksStrictly(int size, at::Device device,
                      const std::function<void(const parallel::Group&)>& body);

// Ranks take turns, and hand over inside wait(). One that waits for another in any other way must
// keep calling this. On a thread that is no rank, it does nothing.
void LetOtherRanksRun();

// How many collectives the calling rank has started.
int64_t CollectivesStarted();

}  // namespace vtrain::test
