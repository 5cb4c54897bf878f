#pragma once

#include <string_view>

#include <absl/status/status.h>

#include "vtrain/v1/encoders.pb.h"

namespace vtrain::spec {

// `key` is where the spec has them.
absl::Status CheckEncoders(const v1::Encoders& encoders, std::string_view key);

// For a model that is only run, which the section `key` has under `name`.
absl::Status CheckFrozen(const v1::Model& model, std::string_view key, std::string_view name);

}  // namespace vtrain::spec
