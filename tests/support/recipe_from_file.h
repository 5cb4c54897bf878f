#pragma once

#include <memory>
#include <utility>

#include <absl/log/check.h>

#include "common/spec_loader.h"
#include "common/spec_rules.h"
#include "worker/recipes/registry.h"

namespace vtrain::test {

// The value of a result that a test's set-up cannot do without.
template <typename T>
T Must(absl::StatusOr<T> result) {
  CHECK_OK(result.status());
  return *std::move(result);
}

struct RecipeFromFile {
  explicit RecipeFromFile(const std::filesystem::path& spec_file)
      : spec(Must(spec::Resolve(Must(spec::Load(spec_file)).spec))),
        recipe(Must(recipes::Create(spec))) {}

  v1::JobSpec spec;
  std::unique_ptr<engine::Recipe> recipe;
};

}  // namespace vtrain::test
