#include "worker/dataset/plan/planner.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/catalog.h"
#include "worker/dataset/plan/planners.h"
#include "worker/dataset/plan/shapes.h"
#include "worker/dataset/plan/sifter.h"

namespace vtrain::dataset {
namespace {

absl::Status NothingUsable(int64_t files, const std::vector<EpochSummary::Dropped>& dropped) {
  constexpr size_t kNamed = 4;
  std::string message = absl::StrCat("no usable video among ", Counted(files, "file"));
  for (size_t i = 0; i < std::min(dropped.size(), kNamed); ++i) {
    absl::StrAppend(&message, "; ", dropped[i].reason);
    if (dropped.size() > 1) absl::StrAppend(&message, " (", Counted(dropped[i].files, "file"), ")");
  }
  return Invalid(message, dropped.size() > kNamed ? "; ..." : "");
}

std::unique_ptr<Planner> PlanClips(const v1::Data& data, Basis basis, std::vector<int32_t> usable) {
  std::vector<BatchShape> shapes = ClipShapes(data);
  if (shapes.size() == 1) return PlanOneShape(std::move(basis), std::move(usable), shapes.front());
  if (data.length_order() == v1::LENGTH_ORDER_ROUNDS) {
    return PlanRounds(std::move(basis), usable, std::move(shapes));
  }
  return PlanLengths(std::move(basis), usable, std::move(shapes), data.length_order());
}

absl::StatusOr<std::unique_ptr<Planner>> PlanClipsAndImages(const v1::Data& data, Basis basis,
                                                            std::vector<int32_t> videos) {
  const auto is_image = [&](int32_t item) { return basis.items[item].image; };
  std::vector<int32_t> images;
  std::ranges::copy_if(videos, std::back_inserter(images), is_image);
  std::erase_if(videos, is_image);
  if (videos.empty()) {
    basis.unusable.push_back(
        {"it is an image, and data.image_ratio only mixes images into videos", std::ssize(images)});
    return NothingUsable(std::ssize(basis.items), basis.unusable);
  }
  Basis stills = basis;
  stills.key = basis.key.With("images");
  Mixture mixture{.frames = PlanOneShape(stills, videos, ImageShape(data)),
                  .image_ratio = data.image_ratio()};
  if (!images.empty()) mixture.images = PlanOneShape(stills, std::move(images), ImageShape(data));
  mixture.clips = PlanClips(data, std::move(basis), std::move(videos));
  return MixInImages(std::move(mixture));
}

}  // namespace

std::vector<double> WeightsOf(const v1::Data& data) {
  std::vector<double> weights;
  for (const v1::Source& source : data.train()) weights.push_back(source.weight());
  return weights;
}

// An epoch's order is held in memory, and numbered with 32 bits.
absl::Status CheckEpochSize(std::span<const int32_t> usable, std::span<const Item> items,
                            std::span<const double> weights) {
  constexpr int64_t kMaxClips = 1'000'000'000;
  double clips = 0;
  for (const int32_t item : usable) clips += weights[items[item].source];
  if (clips <= kMaxClips) return absl::OkStatus();
  return Invalid("the weights make an epoch of over ", kMaxClips,
                 " clips; divide them all by the same number");
}

absl::StatusOr<std::unique_ptr<Planner>> Planner::Create(const v1::JobSpec& spec,
                                                         const Catalog& catalog,
                                                         const CountTokens& count_tokens) {
  return spec.has_unified() ? PlanPacks(spec, catalog, count_tokens)
                            : Create(spec, catalog.items());
}

absl::StatusOr<std::unique_ptr<Planner>> Planner::Create(const v1::JobSpec& spec,
                                                         std::span<const Item> items) {
  const v1::Data& data = spec.data();
  auto [usable, dropped] = Sifter(data, /*validation=*/false).Sift(items);
  if (usable.empty()) return NothingUsable(std::ssize(items), dropped);
  Basis basis{.items = items,
              .weights = WeightsOf(data),
              .sampler = FrameSampler(data),
              .key = RandomKey(spec.train().seed()).With("data"),
              .micro_batches = spec.train().micro_batches(),
              .unusable = std::move(dropped)};
  VT_RETURN_IF_ERROR(CheckEpochSize(usable, items, basis.weights));
  if (spec::HasBuckets(data)) {
    VT_ASSIGN_OR_RETURN(auto resolutions, spec::ParseBucketConfig(data));
    return PlanBuckets(std::move(basis), std::move(usable), BucketTable(std::move(resolutions)));
  }
  if (data.image_ratio() > 0) return PlanClipsAndImages(data, std::move(basis), std::move(usable));
  return PlanClips(data, std::move(basis), std::move(usable));
}

}  // namespace vtrain::dataset
