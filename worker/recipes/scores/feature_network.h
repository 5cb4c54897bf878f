#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "worker/engine/recipe.h"
#include "worker/program/frozen_program.h"

namespace vtrain::recipes::scores {

// An exported program that gives the features of a Fréchet distance. Errors start with its key.
class FeatureNetwork {
 public:
  enum class Sees { kFrames, kClips };
  struct Options {
    std::string section;  // The key of the v1::ScoreNetworks.
    std::string name;     // In that section, and of the score.
    std::string file;
    Sees sees;
  };

  static absl::StatusOr<FeatureNetwork> Load(Options options);

  // shape: [T, H, W, 3].
  absl::Status CheckFits(at::IntArrayRef shape) const;

  engine::FrozenModel Model() const;
  engine::Score Score() const;

  // fp32 [T, H, W, 3] in [0, 1] -> [T, features] of frames, or [1, features] of a clip.
  at::Tensor Run(const at::Tensor& clip) const;

 private:
  FeatureNetwork(Options options, std::unique_ptr<program::FrozenProgram> program);

  std::string key() const { return options_.section + "." + options_.name; }
  int64_t width() const { return program_->Outputs().front().sizes.back().fixed; }
  // In how many pieces the frames are given.
  int64_t CountPiecesOf(at::IntArrayRef shape) const;

  Options options_;
  std::unique_ptr<program::FrozenProgram> program_;
};

}  // namespace vtrain::recipes::scores
