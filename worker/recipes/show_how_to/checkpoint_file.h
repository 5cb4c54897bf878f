#pragma once

// The one file in which ShowHowTo and DynamiCrafter keep all their networks.

#include <string>

#include "vtrain/v1/diffusion.pb.h"
#include "worker/engine/frozen_model.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes::show_how_to {

// What its networks' names start with.
inline constexpr const char* kUnetPrefix = "model.diffusion_model.";
inline constexpr const char* kVaePrefix = "first_stage_model.";
inline constexpr const char* kTextPrefix = "cond_stage_model.model.";
inline constexpr const char* kImagePrefix = "embedder.model.";
inline constexpr const char* kResamplerPrefix = "image_proj_model.";

// All of the file, without a trainer's wrapping. It refuses a tensor that ShowHowTo has no use for.
absl::StatusOr<engine::NamedTensors> ReadWhole(const std::string& source,
                                               const engine::Cancelled& cancelled);

// An importer of the tensors under `prefix` in such a file, or of all in a file of one network.
Importer ImporterOf(const char* prefix, Importer import = std::identity());

// The tables of the schedule, which the script keeps among its weights.
engine::NamedTensors ScheduleTables(const v1::Ddpm& ddpm);

}  // namespace vtrain::recipes::show_how_to
