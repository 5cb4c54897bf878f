#pragma once

#include <string_view>

#include <absl/status/status.h>

#include "vtrain/v1/encoders.pb.h"

namespace vtrain::spec {

// `key` is where the spec has them.
absl::Status CheckEncoders(const v1::Encoders& encoders, std::string_view key);

}  // namespace vtrain::spec
