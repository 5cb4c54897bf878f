#pragma once

#include <ATen/ATen.h>

#include "worker/engine/recipe.h"

namespace vtrain::engine {

// While it lives, the recipe's parts are out of training mode, and no gradient is recorded.
class EvaluationMode {
 public:
  explicit EvaluationMode(Recipe& recipe) : recipe_(recipe) { SetTraining(false); }
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;
  ~EvaluationMode() { SetTraining(true); }

 private:
  void SetTraining(bool training) {
    for (const Part& part : recipe_.Parts()) part.module->SetTraining(training);
  }

  Recipe& recipe_;
  at::NoGradGuard no_grad_;
};

}  // namespace vtrain::engine
