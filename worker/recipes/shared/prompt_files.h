#pragma once

#include <string>

#include "common/file_system.h"
#include "common/spec_fields.h"
#include "common/status.h"
#include "vtrain/v1/diffusion.pb.h"

namespace vtrain::recipes {

// `key` is where the spec has the section.
inline absl::Status CheckPromptsExist(const v1::Sampling& sampling, const std::string& key) {
  for (int i = 0; i < sampling.prompts_size(); ++i) {
    for (const spec::Field* field : spec::FieldsOf(*v1::Prompt::descriptor())) {
      if (!spec::RuleOf(*field).path()) continue;
      const std::string path = spec::GetAsText(sampling.prompts(i), *field);
      if (path.empty() || Exists(path)) continue;
      return Invalid(spec::IndexKey(key + ".prompts", i), ".", field->name(), ": ", path,
                     " does not exist");
    }
  }
  return absl::OkStatus();
}

}  // namespace vtrain::recipes
