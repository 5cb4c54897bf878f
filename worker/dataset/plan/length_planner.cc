// Videos are grouped by the longest length that they fill, and each group has enough of an epoch's
// steps for its clips. A step gets the length that is due, unless its group cannot fill that.
#include <algorithm>
#include <utility>

#include "worker/dataset/plan/draws.h"
#include "worker/dataset/plan/epoch_cache.h"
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
        epochs_([this](int64_t epoch) { return PlanEpoch(epoch); }) {
    std::vector<std::vector<int32_t>> members(shapes_.size());
    for (const int32_t item : usable) {
      const int64_t frames = basis_.sampler.LongestClip(basis_.items[item]);
      const auto too_long = std::ranges::upper_bound(shapes_, frames, {}, &BatchShape::frames);
      members[too_long - shapes_.begin() - 1].push_back(item);
    }
    for (size_t longest = 0; longest < members.size(); ++longest) {
      if (members[longest].empty()) continue;
      Pool pool = basis_.PoolOf(std::move(members[longest]));
      const int64_t steps = (pool.clips_per_epoch() + clips_per_step_ - 1) / clips_per_step_;
      steps_per_epoch_ += steps;
      groups_.push_back({std::move(pool), static_cast<uint16_t>(longest), steps});
    }
    shapes_.resize(groups_.back().longest + 1);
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
      batch.clips.push_back(
          basis_.Cut(filling ? AnyThatFills(step.shape, key) : order[first + place], shape, key));
    }
    return batch;
  }

  int64_t After(int64_t position) const override { return position + 1; }

  Clip Substitute(int64_t position, int micro_batch, int place, int choice) const override {
    const Step step = epochs_.Get(position / steps_per_epoch_)->steps[position % steps_per_epoch_];
    const RandomKey key = ClipKey(position, micro_batch, place, choice);
    return basis_.Cut(AnyThatFills(step.shape, key), shapes_[step.shape], key);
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
    for (size_t i = 0; i < groups_.size(); ++i) {
      std::ranges::copy(groups_[i].pool.members(), std::back_inserter(offered));
      std::ranges::copy(epoch->orders[i], std::back_inserter(taken));
    }
    AddUnlucky(summary, kLightWeight, offered, taken);
    return summary;
  }

 private:
  struct Group {
    Pool pool;
    uint16_t longest;  // A place in `shapes_`.
    int64_t steps;
  };
  struct Step {
    uint16_t group;
    uint16_t shape;
    int32_t number;  // Among its group's steps.
  };
  struct Epoch {
    std::vector<std::vector<int32_t>> orders;  // By group.
    std::vector<Step> steps;
  };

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
    for (size_t g = 0; g < groups_.size(); ++g) {
      const Group& group = groups_[g];
      Shuffle(epoch.orders.emplace_back(group.pool.Take(number)), key.With(g).With("clips"));
      const RandomKey step_key = key.With(g).With("steps");
      for (int32_t i = 0; i < group.steps; ++i) {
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

  int32_t AnyThatFills(uint16_t shape, RandomKey key) const {
    const auto first = std::ranges::lower_bound(groups_, shape, {}, &Group::longest);
    int64_t clips = 0;
    for (auto group = first; group != groups_.end(); ++group)
      clips += group->pool.clips_per_epoch();
    auto group = first;
    for (int64_t left = key.With("group").Below(clips); left >= group->pool.clips_per_epoch();) {
      left -= group++->pool.clips_per_epoch();
    }
    return group->pool.Any(key.With("video"));
  }

  Basis basis_;
  std::vector<BatchShape> shapes_;  // Up to the longest that some video fills.
  bool in_turn_;
  int64_t clips_per_step_;
  std::vector<Group> groups_;  // Shortest first.
  int64_t steps_per_epoch_ = 0;
  EpochCache<Epoch> epochs_;
};

}  // namespace

std::unique_ptr<Planner> PlanLengths(Basis basis, const std::vector<int32_t>& usable,
                                     std::vector<BatchShape> shapes, v1::LengthOrder order) {
  return std::make_unique<LengthPlanner>(std::move(basis), usable, std::move(shapes), order);
}

}  // namespace vtrain::dataset
