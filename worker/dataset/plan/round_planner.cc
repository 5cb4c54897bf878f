// A round has one step of each length: the longest, and then the others from the shortest up. Its
// clips are drawn with replacement, so long videos are not used up by the short lengths.
#include <utility>

#include <absl/strings/str_cat.h>

#include "common/text.h"
#include "worker/dataset/plan/length_groups.h"
#include "worker/dataset/plan/planners.h"

namespace vtrain::dataset {
namespace {

class RoundPlanner final : public Planner {
 public:
  RoundPlanner(Basis basis, const std::vector<int32_t>& usable, std::vector<BatchShape> shapes)
      : basis_(std::move(basis)), shapes_(std::move(shapes)), groups_(basis_, usable, shapes_) {}

  MicroBatch At(int64_t position, int micro_batch) const override {
    MicroBatch batch;
    for (int place = 0; place < shapes_.front().clips; ++place) {
      batch.clips.push_back(Substitute(position, micro_batch, place, /*choice=*/0));
    }
    return batch;
  }

  int64_t After(int64_t position) const override { return position + 1; }

  Clip Substitute(int64_t position, int micro_batch, int place, int choice) const override {
    const int64_t lengths = groups_.filled();
    const auto shape = static_cast<uint16_t>((position + lengths - 1) % lengths);
    const RandomKey key = basis_.key.With(position).With(micro_batch).With(place).With(choice);
    return basis_.Cut(groups_.AnyThatFills(shape, key), shapes_[shape], key);
  }

  // An epoch is the fewest rounds that take as many clips as the files' weights add up to.
  EpochSummary Summary() const override {
    const int64_t lengths = groups_.filled();
    const int64_t clips_per_step = int64_t{shapes_.front().clips} * basis_.micro_batches;
    int64_t clips = 0;
    for (const LengthGroups::Group& group : groups_.all()) clips += group.pool.clips_per_epoch();
    const int64_t rounds = (clips - 1) / (clips_per_step * lengths) + 1;
    EpochSummary summary{.dropped = basis_.unusable,
                         .steps = static_cast<double>(rounds * lengths)};
    for (int64_t i = 0; i < lengths; ++i) {
      summary.buckets.push_back({shapes_[i], rounds * clips_per_step});
    }
    if (lengths < std::ssize(shapes_)) {
      summary.notes.push_back(absl::StrCat("data.length_order: no video fills ",
                                           shapes_[lengths].frames, " frames, so a round has ",
                                           Counted(lengths, "step"), " and not ", shapes_.size(),
                                           "; optimizer.round_steps, if it is set, should match"));
    }
    return summary;
  }

 private:
  Basis basis_;
  std::vector<BatchShape> shapes_;
  LengthGroups groups_;
};

}  // namespace

std::unique_ptr<Planner> PlanRounds(Basis basis, const std::vector<int32_t>& usable,
                                    std::vector<BatchShape> shapes) {
  return std::make_unique<RoundPlanner>(std::move(basis), usable, std::move(shapes));
}

}  // namespace vtrain::dataset
