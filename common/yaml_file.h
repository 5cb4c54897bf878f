#pragma once

#include <filesystem>

#include <absl/status/statusor.h>
#include <yaml-cpp/yaml.h>

namespace vtrain {

// The one document in a YAML or JSON file, in any encoding that TextDecoder reads. A syntax error
// gives its line.
absl::StatusOr<YAML::Node> ReadYaml(const std::filesystem::path& file);

}  // namespace vtrain
