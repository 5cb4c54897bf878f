// From a spec's prompts to the pictures that they need.
#pragma once

#include "worker/engine/inputs.h"
#include "worker/recipes/unified/networks.h"

namespace vtrain::recipes::unified {

// A prompt, once its files are known.
struct Request {
  // A prompt's batch is its row's fields, and this.
  static data::Batch ToBatch(const data::Row& row);
  static Request Of(const data::Batch& batch);

  v1::TaskKind kind = v1::TASK_KIND_UNSPECIFIED;
  media::Window target;  // Only its length and size count.
};

// Refuses what is wrong with `unified.sampling`, as far as that needs no file.
absl::Status CheckRequests(const v1::Unified& options, const Networks& networks);

// All three must outlive it.
engine::Prompt PromptOf(const v1::JobSpec& spec, const Networks& networks,
                        const v1::Prompt& wanted);

// The job's first task of this kind, or else one with the sizes of the most alike.
v1::Task TaskFor(const v1::Unified& options, v1::TaskKind kind);

// The rate at which videos are read.
Rational RateOf(const v1::Data& data);

}  // namespace vtrain::recipes::unified
