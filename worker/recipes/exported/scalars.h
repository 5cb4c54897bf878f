// The entries of a program's dict that are losses, metrics or scores.
#pragma once

#include <map>
#include <string>

#include <absl/status/statusor.h>

#include "worker/program/operation.h"

namespace vtrain::recipes::exported {

// Numbers, and real tensors of one element, by their keys.
using Scalars = std::map<std::string, program::Argument>;

absl::StatusOr<Scalars> ScalarsOf(const program::Graph& graph);

// Null if there is no such key.
const program::Argument* FindOutput(const program::Graph& graph, const std::string& key);

// fp32, without axes.
at::Tensor ValueOf(const program::Argument& scalar, const program::Frame& results,
                   at::Device device);

}  // namespace vtrain::recipes::exported
