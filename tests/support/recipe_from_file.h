#pragma once

#include <memory>

#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "tests/support/must.h"
#include "worker/recipes/registry.h"

namespace vtrain::test {

struct RecipeFromFile {
  explicit RecipeFromFile(const std::filesystem::path& spec_file,
                          const std::vector<std::string>& overrides = {})
      : spec(Must(spec::Resolve(Must(spec::Load(spec_file, overrides)).spec))),
        recipe(Must(recipes::Create(spec))) {}

  v1::JobSpec spec;
  std::unique_ptr<engine::Recipe> recipe;
};

}  // namespace vtrain::test
