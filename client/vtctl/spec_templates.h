#pragma once

#include <map>
#include <string>
#include <string_view>

namespace vtrain::vtctl {

// A commented job spec for each recipe, by its name.
const std::map<std::string, std::string_view>& SpecTemplates();

}  // namespace vtrain::vtctl
