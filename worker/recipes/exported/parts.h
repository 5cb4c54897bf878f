// Which part each of a program's tensors belongs to.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/program/program.h"

namespace vtrain::recipes::exported {

struct PartSpec {
  v1::ExportedPart options;
  std::string loss_key, optimizer_key;  // Where the spec is at fault for each.
};

// `model`, and then the entries of `exported.parts`.
std::vector<PartSpec> PartsOf(const v1::JobSpec& spec);

// A place in `parts`.
int PartOf(const std::vector<PartSpec>& parts, const program::Stored& stored);

// Refuses a pattern that takes nothing, a parameter that two parts claim, and an empty `model`.
absl::Status CheckParts(const std::vector<PartSpec>& parts, const program::Graph& graph);
// Refuses a pattern that makes no block.
absl::Status CheckBlocks(const v1::Exported& options, const program::Graph& graph);

}  // namespace vtrain::recipes::exported
