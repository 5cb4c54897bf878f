// Scores generated frames against the real ones. docs/scores.md defines each score.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/engine/recipe.h"
#include "worker/recipes/scores/feature_network.h"
#include "worker/recipes/scores/lpips_network.h"

namespace vtrain::recipes::scores {

// L1, PSNR and SSIM, and what a spec's networks add: LPIPS, FID, FID-VID and FVD.
class FrameScores {
 public:
  // `key` is where the spec has `networks`, and errors start with it. Refuses a network that cannot
  // take the spec's held-out clips, and any network if there are none.
  static absl::StatusOr<std::unique_ptr<FrameScores>> Create(const std::string& key,
                                                             const v1::ScoreNetworks& networks,
                                                             const v1::JobSpec& spec);

  // For the recipe's members of the same names.
  std::vector<engine::FrozenModel> FrozenModels();
  absl::Status CheckWeights();
  // Their names start with `prefix`, such as "autoencoder_".
  std::vector<engine::Score> Scores(const std::string& prefix = "") const;

  // Adds each of Scores(prefix) for each clip of `generated`, which are by prefix. All are uint8
  // [T, H, W, 3] on the device. A clip does not count in a score that cannot take its shape.
  void Add(const at::Tensor& real, const std::map<std::string, at::Tensor>& generated,
           engine::Evaluation& evaluation) const;

 private:
  FrameScores() = default;

  bool has_ssim_ = false;
  std::deque<LpipsNetwork> lpips_;
  std::vector<FeatureNetwork> features_;
};

}  // namespace vtrain::recipes::scores
