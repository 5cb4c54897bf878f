// Each epoch draws its clips into buckets, cuts the buckets into micro-batches, and makes each step
// of micro-batches from one tier. A ragged end of a bucket or a tier wraps round to its start.
#include <algorithm>
#include <numeric>
#include <utility>

#include "worker/dataset/plan/draws.h"
#include "worker/dataset/plan/epoch_cache.h"
#include "worker/dataset/plan/planners.h"
#include "worker/dataset/plan/sifter.h"

namespace vtrain::dataset {
namespace {

// Numbers in consecutive parts, one for each bucket.
struct Parts {
  std::vector<int32_t> values;
  std::vector<int32_t> starts;  // Of each part, and then the end.

  int32_t SizeOf(int32_t part) const { return starts[part + 1] - starts[part]; }
  int32_t PartAt(int32_t place) const {
    return static_cast<int32_t>(std::ranges::upper_bound(starts, place) - starts.begin() - 1);
  }
  // The value that is `offset` after `place`, going round and round the part.
  int32_t Following(int32_t place, int64_t offset) const {
    const int32_t part = PartAt(place);
    return values[starts[part] + (place - starts[part] + offset) % SizeOf(part)];
  }
  void ShuffleEach(RandomKey key) {
    for (int32_t part = 0; part + 1 < std::ssize(starts); ++part) {
      Shuffle(std::span(values).subspan(starts[part], SizeOf(part)), key.With(part));
    }
  }
};

struct Epoch {
  Parts clips;                 // Items, by bucket.
  Parts batches;               // Where each starts in `clips`, under its tier's first bucket.
  std::vector<int32_t> steps;  // Where each starts in `batches`.
};

class BucketPlanner final : public Planner {
 public:
  BucketPlanner(Basis basis, std::vector<int32_t> usable, BucketTable table)
      : basis_(std::move(basis)),
        pool_(basis_.PoolOf(std::move(usable))),
        table_(std::move(table)),
        epochs_([this](int64_t epoch) { return PlanEpoch(epoch); }) {}

  MicroBatch At(int64_t position, int micro_batch) const override {
    const auto [epoch, first, shape] = Locate(position, micro_batch);
    MicroBatch batch;
    for (int place = 0; place < shape.clips; ++place) {
      batch.clips.push_back(basis_.Cut(epoch->clips.Following(first, place), shape,
                                       ClipKey(position, micro_batch, place, 0)));
    }
    return batch;
  }

  int64_t After(int64_t position) const override {
    const int64_t epoch = position / PositionsPerEpoch();
    const bool last = position % PositionsPerEpoch() + 1 >= std::ssize(epochs_.Get(epoch)->steps);
    return last ? (epoch + 1) * PositionsPerEpoch() : position + 1;
  }

  Clip Substitute(int64_t position, int micro_batch, int place, int choice) const override {
    // A small bucket may hold nothing but bad files.
    constexpr int kChoicesInBucket = 4;
    const auto [epoch, first, shape] = Locate(position, micro_batch);
    const RandomKey key = ClipKey(position, micro_batch, place, choice);
    const RandomKey which = key.With("video");
    const int32_t others = epoch->clips.SizeOf(epoch->clips.PartAt(first)) - 1;
    const int32_t item = choice <= kChoicesInBucket && others > 0
                             ? epoch->clips.Following(first, place + 1 + which.Below(others))
                             : AnyThatFills(shape.frames, which);
    return basis_.Cut(item, shape, key);
  }

  EpochSummary Summary() const override {
    const auto epoch = epochs_.Get(0);
    EpochSummary summary{.dropped = basis_.unusable,
                         .steps = static_cast<double>(epoch->steps.size())};
    for (int32_t bucket = 0; bucket < std::ssize(table_.buckets()); ++bucket) {
      const int32_t clips = epoch->clips.SizeOf(bucket);
      if (clips > 0) summary.buckets.push_back({table_.buckets()[bucket].shape, clips});
    }
    const std::vector<int32_t> offered = pool_.Take(0);
    AddUnlucky(summary, kLightWeight, pool_.members(), offered);
    AddUnlucky(summary, "its buckets' keep probabilities are below 1", offered,
               epoch->clips.values);
    return summary;
  }

 private:
  struct Batch {
    std::shared_ptr<const Epoch> epoch;
    int32_t first;  // In the epoch's clips.
    const BatchShape& shape;
  };

  // No epoch has more steps than clips.
  int64_t PositionsPerEpoch() const { return pool_.clips_per_epoch(); }

  RandomKey ClipKey(int64_t position, int micro_batch, int place, int choice) const {
    return basis_.key.With(position).With(micro_batch).With(place).With(choice);
  }

  Batch Locate(int64_t position, int micro_batch) const {
    const auto epoch = epochs_.Get(position / PositionsPerEpoch());
    // Only a position from a run over other data can lie beyond the epoch's steps.
    const int32_t step = epoch->steps[position % PositionsPerEpoch() % std::ssize(epoch->steps)];
    const int32_t first = epoch->batches.Following(step, micro_batch);
    return {epoch, first, table_.buckets()[epoch->clips.PartAt(first)].shape};
  }

  std::optional<int32_t> BucketOf(int32_t item, std::optional<RandomKey> key) const {
    return table_.Choose(basis_.items[item], basis_.sampler.LongestClip(basis_.items[item]), key);
  }

  Parts DrawClips(int64_t epoch, RandomKey key) const {
    constexpr int32_t kDropped = -1;
    const std::vector<int32_t> offered = pool_.Take(epoch);
    std::vector<int32_t> buckets(offered.size());
    for (size_t i = 0; i < offered.size(); ++i) {
      buckets[i] = BucketOf(offered[i], key.With(i)).value_or(kDropped);
    }
    // Skipping empty epochs could take for ever, so none is left empty.
    if (std::ranges::max(buckets) == kDropped) {
      const int64_t spared = key.Below(std::ssize(offered));
      buckets[spared] = *BucketOf(offered[spared], std::nullopt);
    }
    Parts clips{.starts = std::vector<int32_t>(table_.buckets().size() + 1)};
    for (const int32_t bucket : buckets) {
      if (bucket != kDropped) ++clips.starts[bucket + 1];
    }
    std::partial_sum(clips.starts.begin(), clips.starts.end(), clips.starts.begin());
    clips.values.resize(clips.starts.back());
    std::vector<int32_t> next = clips.starts;
    for (size_t i = 0; i < offered.size(); ++i) {
      if (buckets[i] != kDropped) clips.values[next[buckets[i]]++] = offered[i];
    }
    return clips;
  }

  Parts CutBatches(const Parts& clips) const {
    Parts batches{.starts = std::vector<int32_t>(clips.starts.size())};
    for (size_t i = 0; i < table_.buckets().size(); ++i) {
      const BucketTable::Bucket& bucket = table_.buckets()[i];
      for (int32_t at = clips.starts[i]; at < clips.starts[i + 1]; at += bucket.shape.clips) {
        batches.values.push_back(at);
        ++batches.starts[bucket.tier + 1];
      }
    }
    std::partial_sum(batches.starts.begin(), batches.starts.end(), batches.starts.begin());
    return batches;
  }

  Epoch PlanEpoch(int64_t number) const {
    const RandomKey key = basis_.key.With("order").With(number);
    Epoch epoch{.clips = DrawClips(number, key.With("buckets"))};
    epoch.clips.ShuffleEach(key.With("clips"));
    epoch.batches = CutBatches(epoch.clips);
    epoch.batches.ShuffleEach(key.With("batches"));
    const std::vector<int32_t>& starts = epoch.batches.starts;
    for (size_t tier = 0; tier + 1 < starts.size(); ++tier) {
      for (int32_t at = starts[tier]; at < starts[tier + 1]; at += basis_.micro_batches) {
        epoch.steps.push_back(at);
      }
    }
    Shuffle(epoch.steps, key.With("steps"));
    return epoch;
  }

  int32_t AnyThatFills(int32_t frames, RandomKey key) const {
    const auto fills = [&](int32_t item) {
      return basis_.sampler.LongestClip(basis_.items[item]) >= frames;
    };
    // Guessing spares a pass over all items, unless few are long enough.
    constexpr int kGuesses = 256;
    for (int guess = 0; guess < kGuesses; ++guess) {
      if (const int32_t item = pool_.Any(key.With(guess)); fills(item)) return item;
    }
    std::vector<int32_t> candidates;
    std::ranges::copy_if(pool_.members(), std::back_inserter(candidates), fills);
    return candidates[key.Below(std::ssize(candidates))];
  }

  Basis basis_;
  Pool pool_;
  BucketTable table_;
  EpochCache<Epoch> epochs_;
};

}  // namespace

std::unique_ptr<Planner> PlanBuckets(Basis basis, std::vector<int32_t> usable, BucketTable table) {
  return std::make_unique<BucketPlanner>(std::move(basis), std::move(usable), std::move(table));
}

}  // namespace vtrain::dataset
