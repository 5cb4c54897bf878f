#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// The `unified` section, and the keys elsewhere that have no effect on packs.
absl::Status CheckUnified(const v1::JobSpec& spec);

// Whether the answer is a text. Without a `task`, that is so for a `source` with no `text`.
bool AsksForText(const v1::Prompt& prompt);

// Lance's, where they differ from those of the sections that it shares with `diffusion`.
void SetUnifiedDefaults(v1::JobSpec& spec);

}  // namespace vtrain::spec
