// From a spec's `model` to an autoencoder. Errors start with the key at fault.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "common/file_system.h"
#include "vtrain/v1/job_spec.pb.h"
#include "worker/checkpoint/tensor_match.h"
#include "worker/models/video_autoencoder.h"

namespace vtrain::recipes::autoencoder {

inline constexpr const char* kModelKey = "autoencoder.model";

// The keys that `from` and the spec state, or `resumed` where that names the same `from`. Sets the
// spec's architecture.
absl::StatusOr<nlohmann::json> StatedConfig(v1::Model& spec, const v1::Model* resumed,
                                            const std::string& key);
// Sets the spec's whole config.
absl::StatusOr<std::unique_ptr<models::VideoAutoencoder>> BuildModel(v1::Model& spec,
                                                                     const nlohmann::json& config,
                                                                     const std::string& key);
// Both of the above, for the recipe's own model.
absl::StatusOr<std::unique_ptr<models::VideoAutoencoder>> BuildModel(v1::Model& spec,
                                                                     const v1::Model* resumed);

// The tensors that `spec.from` names, strictly checked against `shapes`, which are the model's.
absl::StatusOr<checkpoint::NamedTensors> ReadModelWeights(const v1::Model& spec,
                                                          const models::VideoAutoencoder& model,
                                                          const checkpoint::NamedShapes& shapes,
                                                          const std::function<bool()>& cancelled,
                                                          const std::string& key = kModelKey);

// Writes the model into a folder, as its own ecosystem loads it.
absl::Status WriteModel(FileSystem& files, const std::filesystem::path& folder,
                        const v1::Model& spec, const models::VideoAutoencoder& model,
                        checkpoint::NamedTensors weights,
                        const std::optional<models::LatentStatistics>& statistics);

}  // namespace vtrain::recipes::autoencoder
