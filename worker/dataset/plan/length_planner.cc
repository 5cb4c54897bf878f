// Videos are grouped by the longest length that they fill, and each group has enough of an epoch's
// steps for its clips. A step gets the length that is due, unless its group cannot fill that.
#include <algorithm>
#include <utility>

#include "worker/dataset/plan/draws.h"
#include "worker/dataset/plan/epoch_cache.h"
#include "worker/dataset/plan/length_groups.h"
#include "worker/dataset/plan/planners.h"
#include "worker/dataset/plan/sifter.h"

namespace vtrain::dataset {
namespace {

class LengthPlanner final : public Planner {
 public:
  LengthPlanner(Basis basis, const std::vector<int32_t>& usable, std::vector<BatchShape> shapes,
                v1::LengthOrder order)
      : basis_(std::move(basis)),
        shapes_(std::move(shapes)),
        in_turn_(order == v1::LENGTH_ORDER_IN_TURN),
        clips_per_step_(int64_t{shapes_.front().clips} * basis_.micro_batches),
        groups_(basis_, usable, shapes_),
        epochs_([this](int64_t epoch) { return PlanEpoch(epoch); }) {
    for (const Group& group : groups_.all()) steps_per_epoch_ += StepsOf(group);
    shapes_.resize(groups_.filled());
  }

  MicroBatch At(int64_t position, int micro_batch) const override {
    const auto epoch = epochs_.Get(position / steps_per_epoch_);
    const Step& step = epoch->steps[position % steps_per_epoch_];
    const std::vector<int32_t>& order = epoch->orders[step.group];
    const BatchShape& shape = shapes_[step.shape];
    const int64_t first = step.number * clips_per_step_ + int64_t{micro_batch} * shape.clips;
    MicroBatch batch;
    for (int place = 0; place < shape.clips; ++place) {
      const RandomKey key = ClipKey(position, micro_batch, place, 0);
      const bool filling = first + place >= std::ssize(order);
      batch.clips.push_back(basis_.Cut(
          filling ? groups_.AnyThatFills(step.shape, key) : order[first + place], shape, key));
    }
    return batch;
  }

  int64_t After(int64_t position) const override { return position + 1; }

  Clip Substitute(int64_t position, int micro_batch, int place, int choice) const override {
    const Step step = epochs_.Get(position / steps_per_epoch_)->steps[position % steps_per_epoch_];
    const RandomKey key = ClipKey(position, micro_batch, place, choice);
    return basis_.Cut(groups_.AnyThatFills(step.shape, key), shapes_[step.shape], key);
  }

  EpochSummary Summary() const override {
    const auto epoch = epochs_.Get(0);
    EpochSummary summary{.dropped = basis_.unusable,
                         .steps = static_cast<double>(steps_per_epoch_)};
    for (const BatchShape& shape : shapes_) summary.buckets.push_back({shape});
    for (const Step& step : epoch->steps) {
      const int64_t left = std::ssize(epoch->orders[step.group]) - step.number * clips_per_step_;
      summary.buckets[step.shape].clips += std::min(left, clips_per_step_);
    }
    std::erase_if(summary.buckets, [](const auto& bucket) { return bucket.clips == 0; });
    std::vector<int32_t> offered;
    std::vector<int32_t> taken;
    for (size_t i = 0; i < groups_.all().size(); ++i) {
      std::ranges::copy(groups_.all()[i].pool.members(), std::back_inserter(offered));
      std::ranges::copy(epoch->orders[i], std::back_inserter(taken));
    }
    AddUnlucky(summary, kLightWeight, offered, taken);
    return summary;
  }

 private:
  using Group = LengthGroups::Group;
  struct Step {
    uint16_t group;
    uint16_t shape;
    int32_t number;  // Among its group's steps.
  };
  struct Epoch {
    std::vector<std::vector<int32_t>> orders;  // By group.
    std::vector<Step> steps;
  };

  int64_t StepsOf(const Group& group) const {
    return (group.pool.clips_per_epoch() + clips_per_step_ - 1) / clips_per_step_;
  }

  RandomKey ClipKey(int64_t position, int micro_batch, int place, int choice) const {
    return basis_.key.With(position).With(micro_batch).With(place).With(choice);
  }

  // The shape that is due at each step.
  std::vector<Step> DueSteps(int64_t epoch) const {
    const RandomKey key = basis_.key.With("length");
    const int64_t count = std::ssize(shapes_);
    std::vector<Step> steps(steps_per_epoch_);
    for (int64_t i = 0; i < steps_per_epoch_; ++i) {
      const int64_t position = epoch * steps_per_epoch_ + i;
      steps[i].shape = in_turn_ ? count - 1 - position % count : key.With(position).Below(count);
    }
    return steps;
  }

  Epoch PlanEpoch(int64_t number) const {
    const RandomKey key = basis_.key.With("order").With(number);
    Epoch epoch{.steps = DueSteps(number)};
    std::vector<std::vector<int32_t>> due(shapes_.size());
    for (int32_t i = 0; i < steps_per_epoch_; ++i) due[epoch.steps[i].shape].push_back(i);
    // The shortest videos choose first: among the steps that they fill, or else the next longer.
    std::vector<int32_t> open;
    size_t opened = 0;
    for (size_t g = 0; g < groups_.all().size(); ++g) {
      const Group& group = groups_.all()[g];
      Shuffle(epoch.orders.emplace_back(group.pool.Take(number)), key.With(g).With("clips"));
      const RandomKey step_key = key.With(g).With("steps");
      for (int32_t i = 0; i < StepsOf(group); ++i) {
        while (opened <= group.longest || open.empty()) {
          std::ranges::copy(std::exchange(due[opened++], {}), std::back_inserter(open));
        }
        std::swap(open[step_key.With(i).Below(std::ssize(open))], open.back());
        Step& step = epoch.steps[open.back()];
        step = {static_cast<uint16_t>(g), std::min(step.shape, group.longest), i};
        open.pop_back();
      }
    }
    return epoch;
  }

  Basis basis_;
  std::vector<BatchShape> shapes_;  // Up to the longest that some video fills.
  bool in_turn_;
  int64_t clips_per_step_;
  LengthGroups groups_;
  int64_t steps_per_epoch_ = 0;
  EpochCache<Epoch> epochs_;
};

}  // namespace

std::unique_ptr<Planner> PlanLengths(Basis basis, const std::vector<int32_t>& usable,
                                     std::vector<BatchShape> shapes, v1::LengthOrder order) {
  return std::make_unique<LengthPlanner>(std::move(basis), usable, std::move(shapes), order);
}

}  // namespace vtrain::dataset
