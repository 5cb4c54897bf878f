// Released checkpoints hold positions in this sequence, so its draws must never change.
#include <utility>

#include "worker/dataset/plan/draws.h"
#include "worker/dataset/plan/epoch_cache.h"
#include "worker/dataset/plan/planners.h"
#include "worker/dataset/plan/sifter.h"

namespace vtrain::dataset {
namespace {

class OneShapePlanner final : public Planner {
 public:
  OneShapePlanner(Basis basis, std::vector<int32_t> usable, BatchShape shape)
      : basis_(std::move(basis)),
        pool_(basis_.PoolOf(std::move(usable))),
        shape_(std::move(shape)),
        orders_([this](int64_t epoch) { return Order(epoch); }) {}

  MicroBatch At(int64_t position, int micro_batch) const override {
    const int64_t first = position + int64_t{micro_batch} * shape_.clips;
    const int64_t clips = pool_.clips_per_epoch();
    MicroBatch batch;
    for (int64_t number = first; number < first + shape_.clips; ++number) {
      const int32_t item = (*orders_.Get(number / clips))[number % clips];
      batch.clips.push_back(basis_.Cut(item, shape_, basis_.key.With(number).With(0)));
    }
    return batch;
  }

  int64_t After(int64_t position) const override { return position + ClipsPerStep(); }

  Clip Substitute(int64_t position, int micro_batch, int place, int choice) const override {
    const int64_t number = position + int64_t{micro_batch} * shape_.clips + place;
    const RandomKey key = basis_.key.With(number).With(choice);
    return basis_.Cut(pool_.Any(key.With("video")), shape_, key);
  }

  EpochSummary Summary() const override {
    const int64_t clips = pool_.clips_per_epoch();
    EpochSummary summary{.buckets = {{shape_, clips}},
                         .dropped = basis_.unusable,
                         .steps = static_cast<double>(clips) / static_cast<double>(ClipsPerStep())};
    AddUnlucky(summary, kLightWeight, pool_.members(), pool_.Take(0));
    return summary;
  }

 private:
  int64_t ClipsPerStep() const { return int64_t{shape_.clips} * basis_.micro_batches; }

  std::vector<int32_t> Order(int64_t epoch) const {
    std::vector<int32_t> order = pool_.Take(epoch);
    Shuffle(order, basis_.key.With("order").With(epoch));
    return order;
  }

  Basis basis_;
  Pool pool_;
  BatchShape shape_;
  EpochCache<std::vector<int32_t>> orders_;
};

}  // namespace

std::unique_ptr<Planner> PlanOneShape(Basis basis, std::vector<int32_t> usable, BatchShape shape) {
  return std::make_unique<OneShapePlanner>(std::move(basis), std::move(usable), std::move(shape));
}

}  // namespace vtrain::dataset
