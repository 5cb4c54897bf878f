// Images take whole steps. A step's loss is a mean over its clips, so beside a few videos the many
// images of a micro-batch would drown them out.
#include <algorithm>
#include <cmath>
#include <utility>

#include "worker/dataset/plan/planners.h"

namespace vtrain::dataset {
namespace {

class ImageMixer final : public Planner {
 public:
  explicit ImageMixer(Mixture mixture) : mixture_(std::move(mixture)) {}

  MicroBatch At(int64_t position, int micro_batch) const override {
    if (HoldsImages(position)) return Images().At(ImagePosition(position), micro_batch);
    return mixture_.clips->At(ClipPosition(position), micro_batch);
  }

  int64_t After(int64_t position) const override { return position + 1; }

  Clip Substitute(int64_t position, int micro_batch, int place, int choice) const override {
    if (!HoldsImages(position)) {
      return mixture_.clips->Substitute(ClipPosition(position), micro_batch, place, choice);
    }
    // A few images may all be bad.
    constexpr int kChoicesAmongImages = 4;
    const Planner& planner = choice <= kChoicesAmongImages ? Images() : *mixture_.frames;
    return planner.Substitute(ImagePosition(position), micro_batch, place, choice);
  }

  EpochSummary Summary() const override {
    EpochSummary summary = mixture_.clips->Summary();
    summary.steps /= 1 - mixture_.image_ratio;
    const double images =
        summary.steps * mixture_.image_ratio * static_cast<double>(Images().After(0));
    summary.buckets.push_back({Images().Summary().buckets.front().shape,
                               static_cast<int64_t>(std::ceil(std::min(images, 1e18) - 1e-6))});
    return summary;
  }

 private:
  const Planner& Images() const { return mixture_.images ? *mixture_.images : *mixture_.frames; }

  int64_t ImageStepsBefore(int64_t position) const {
    return static_cast<int64_t>(static_cast<double>(position) * mixture_.image_ratio);
  }
  bool HoldsImages(int64_t position) const {
    return ImageStepsBefore(position + 1) > ImageStepsBefore(position);
  }
  int64_t ImagePosition(int64_t position) const {
    return ImageStepsBefore(position) * Images().After(0);
  }
  int64_t ClipPosition(int64_t position) const {
    return (position - ImageStepsBefore(position)) * mixture_.clips->After(0);
  }

  Mixture mixture_;
};

}  // namespace

std::unique_ptr<Planner> MixInImages(Mixture mixture) {
  return std::make_unique<ImageMixer>(std::move(mixture));
}

}  // namespace vtrain::dataset
