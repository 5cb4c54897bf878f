// The rules of a `diffusion` section that has `show_how_to`.
#pragma once

#include <absl/status/status.h>

#include "vtrain/v1/diffusion.pb.h"

namespace vtrain::spec {

// ShowHowTo's own values for keys that are left out. Call it before the general defaults.
void SetShowHowToDefaults(v1::Diffusion& options);

absl::Status CheckShowHowTo(const v1::Diffusion& options);

}  // namespace vtrain::spec
