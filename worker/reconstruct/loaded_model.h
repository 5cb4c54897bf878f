#pragma once

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "vtrain/v1/reconstruction.pb.h"
#include "worker/models/video_autoencoder.h"

namespace vtrain::reconstruct {

struct LoadedModel {
  std::string architecture;
  std::unique_ptr<models::VideoAutoencoder> model;
};

// The request's model, from a run, a checkpoint or whatever a spec's `from` takes, ready to run.
absl::StatusOr<LoadedModel> LoadModel(const v1::ReconstructionRequest& request,
                                      const at::TensorOptions& options);

}  // namespace vtrain::reconstruct
