#pragma once

#include <string_view>

#include "common/spec_fields.h"
#include "common/status.h"
#include "vtrain/v1/diffusion.pb.h"

namespace vtrain::spec {

inline absl::Status CheckFlow(const v1::Flow& flow, std::string_view key) {
  for (const char* name : {"logit_mean", "logit_std"}) {
    if (flow.time() == v1::TIME_DISTRIBUTION_UNIFORM && !IsDefault(flow, name)) {
      return Invalid(key, ".", name, ": has no effect on uniform times");
    }
  }
  if (flow.has_max_time() && flow.min_time() >= flow.max_time()) {
    return Invalid(key, ".min_time: must be below max_time, ", flow.max_time());
  }
  return absl::OkStatus();
}

}  // namespace vtrain::spec
