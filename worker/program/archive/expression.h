#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace vtrain::program {

// Gives the value of a symbol, such as "s0", or of a size, such as "L['video'].size()[2]".
using Lookup = std::function<std::optional<double>(const std::string& name)>;

// Works out arithmetic on sizes, in SymPy's notation or Python's. True is 1. There is no result if
// the text holds anything else, or a name that `lookup` does not know.
std::optional<double> Evaluate(std::string_view text, const Lookup& lookup);

}  // namespace vtrain::program
