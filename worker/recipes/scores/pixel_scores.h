// How the scores of eval/image_quality.h are declared.
#pragma once

#include <algorithm>
#include <cstdint>

#include "worker/engine/recipe.h"
#include "worker/eval/image_quality.h"

namespace vtrain::recipes::scores {

inline engine::Score PsnrScore() {
  return {.name = "psnr", .settings = {{"range", {0, 1}}, {"at_most", eval::kLargestPsnr}}};
}

inline bool FitsSsim(int64_t height, int64_t width) {
  return std::min(height, width) >= eval::kSsimWindow;
}

inline engine::Score SsimScore() {
  return {.name = "ssim",
          .settings = {{"range", {0, 1}},
                       {"window", eval::kSsimWindow},
                       {"gaussian_sigma", eval::kSsimDeviation},
                       {"k1", eval::kSsimK1},
                       {"k2", eval::kSsimK2},
                       {"sample_covariance", false},
                       {"region", "valid"}}};
}

}  // namespace vtrain::recipes::scores
