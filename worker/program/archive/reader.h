// Reads what `torch.export.save` writes. Nothing in it is unpickled or run.
#pragma once

#include <string_view>

#include <absl/status/statusor.h>

#include "worker/program/archive/graph.h"

namespace vtrain::program {

// Does not touch the tensors' bytes. Errors are INVALID_ARGUMENT.
absl::StatusOr<Graph> ReadGraph(std::string_view archive);

}  // namespace vtrain::program
