#pragma once

#include <optional>
#include <string>

#include "common/spec_eval.h"
#include "worker/dataset/plan/sifter.h"
#include "worker/dataset/plan/task_set.h"
#include "worker/dataset/sample_list.h"

namespace vtrain::dataset {

// Whether a resolved spec, of any recipe, can take a clip from a sample.
class Suitability {
 public:
  Suitability(const v1::JobSpec& spec, bool validation) {
    if (spec.has_unified()) {
      tasks_.emplace(spec, validation);
    } else {
      sifter_.emplace(validation ? spec::HeldOutData(spec) : spec.data(), validation);
    }
  }

  // "" if it can.
  std::string WhyUnusable(const SampleList& samples, int64_t sample, const Item& item) const {
    return tasks_ ? tasks_->WhyUnusable(samples[sample], item) : sifter_->WhyUnusable(item);
  }

 private:
  std::optional<TaskSet> tasks_;
  std::optional<Sifter> sifter_;
};

}  // namespace vtrain::dataset
