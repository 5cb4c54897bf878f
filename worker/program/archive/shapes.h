#pragma once

#include <map>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "worker/program/archive/graph.h"

namespace vtrain::program {

using InputShapes = std::map<ValueId, std::vector<int64_t>>;

// Refuses shapes for which the program was not exported. Like PyTorch, it lets a dynamic size be 1
// where the range starts at 2, which is the least that an export records.
absl::Status CheckShapes(const Graph& graph, const InputShapes& shapes);

// The end of a message about an input: "; its first use is node ...", or "".
std::string FirstUse(const Graph& graph, ValueId input);

// Such as "[dynamic, 3, 9]".
std::string DescribeSizes(const Value& value);

}  // namespace vtrain::program
