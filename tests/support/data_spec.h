#pragma once

#include <string>
#include <vector>

#include "common/file_system.h"
#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "common/status.h"
#include "tests/support/temporary_folder.h"

namespace vtrain::test {

inline absl::StatusOr<v1::JobSpec> ResolveYaml(const std::string& yaml,
                                               const std::vector<std::string>& overrides = {}) {
  const TemporaryFolder folder;
  VT_RETURN_IF_ERROR(FileSystem().WriteFile(folder.path() / "job.yaml", yaml));
  VT_ASSIGN_OR_RETURN(const auto loaded, spec::Load(folder.path() / "job.yaml", overrides));
  return spec::Resolve(loaded.spec);
}

// A resolved spec whose `data` section has one source and `keys`, such as "fps: 8, crop: random".
inline absl::StatusOr<v1::JobSpec> DataSpec(const std::string& keys,
                                            const std::vector<std::string>& overrides = {}) {
  return ResolveYaml(absl::StrCat("output: /run\nautoencoder: {model: {architecture: wan}}\n",
                                  "train: {steps: 1}\ndata: {train: [{path: /a}], ", keys, "}"),
                     overrides);
}

}  // namespace vtrain::test
