#include "worker/data/loader.h"

#include <utility>

#include "common/status.h"

namespace vtrain::data {

Loader::Loader(const Planner& planner, ClipReader& reader, const LoaderOptions& options)
    : planner_(planner),
      reader_(reader),
      options_(options),
      batches_per_step_(options.micro_batches / options.ranks),
      batches_(options.steps * batches_per_step_,
               {options.threads, static_cast<int>(batches_per_step_) + options.threads},
               [this](int64_t index) { return LoadBatch(index); }) {}

absl::StatusOr<Loader::Step> Loader::Next() {
  Step step;
  for (int64_t i = 0; i < batches_per_step_; ++i) {
    VT_ASSIGN_OR_RETURN(Step one, batches_.Next());
    step.batches.push_back(std::move(one.batches.front()));
    step.replaced.insert(step.replaced.end(), one.replaced.begin(), one.replaced.end());
  }
  return step;
}

absl::StatusOr<Loader::Step> Loader::LoadBatch(int64_t index) const {
  constexpr int kMaxChoices = 32;
  const int64_t first =
      options_.position + (index * options_.ranks + options_.rank) * options_.batch_size;
  const at::Tensor video = reader_.NewClips(options_.batch_size, options_.pinned);
  Step step{.batches = {{{"video", video}}}};
  for (int64_t i = 0; i < options_.batch_size; ++i) {
    for (int choice = 0;; ++choice) {
      const Clip clip = planner_.At(first + i, choice);
      const absl::Status read = About(reader_.Describe(clip), reader_.Read(clip, video[i]));
      if (read.ok()) break;
      if (choice + 1 == kMaxChoices) {
        return Damaged(kMaxChoices, " clips in a row could not be read; the last was ",
                       read.message());
      }
      step.replaced.emplace_back(read.message());
    }
  }
  return step;
}

}  // namespace vtrain::data
