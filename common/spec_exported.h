#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include <absl/status/status.h>

#include "vtrain/v1/job_spec.pb.h"

namespace vtrain::spec {

// The part that holds the parameters that no entry of `exported.parts` takes.
constexpr const char* kExportedModel = "model";

// Whether a program's input of this name is a column of the manifest.
inline bool IsColumnInput(std::string_view name) {
  constexpr std::array<std::string_view, 4> kOthers{"video", "step", "latents", "text_embeddings"};
  return std::ranges::count(kOthers, name) == 0;
}

// Refuses keys of a resolved `exported` section that contradict each other or have no effect.
absl::Status CheckExported(const v1::JobSpec& spec);

}  // namespace vtrain::spec
