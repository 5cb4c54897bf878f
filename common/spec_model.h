#pragma once

#include <string_view>

#include "common/status.h"
#include "vtrain/v1/model.pb.h"

namespace vtrain::spec {

inline absl::Status CheckModel(std::string_view key, const v1::Model& model) {
  if (!model.from().empty()) return absl::OkStatus();
  if (model.architecture().empty()) return Invalid(key, ": needs 'architecture' or 'from'");
  if (!model.allow_missing().empty()) {
    return Invalid(key, ".allow_missing: has no effect without 'from'");
  }
  if (!model.entry().empty()) return Invalid(key, ".entry: has no effect without 'from'");
  return absl::OkStatus();
}

}  // namespace vtrain::spec
