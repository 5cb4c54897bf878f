#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <numeric>
#include <utility>

#include "common/status.h"
#include "worker/dataset/plan/draws.h"
#include "worker/dataset/plan/packer.h"
#include "worker/dataset/plan/planners.h"

namespace vtrain::dataset {
namespace {

// The packs of this many steps are made together, and dealt out by their cost.
constexpr int64_t kStepsInRound = 8;

double CostOf(const Pack& pack) {
  double cost = 0;
  for (const Sized& one : pack.samples) cost += CostOfSample(one.tokens);
  return cost;
}

// The position counts steps.
class PackPlanner final : public Planner {
 public:
  PackPlanner(std::unique_ptr<TaskStreams> streams, PackRules rules, int32_t micro_batches)
      : streams_(std::move(streams)), rules_(std::move(rules)), micro_batches_(micro_batches) {
    starts_.emplace(0, Packer(rules_));
  }

  MicroBatch At(int64_t position, int micro_batch) const override {
    const auto round = RoundOf(position);
    const Pack& pack = round->packs[PlaceOf(position, micro_batch)];
    MicroBatch batch{.tokens = pack.tokens};
    for (const Sized& one : pack.samples) batch.clips.push_back(one.clip);
    return batch;
  }

  int64_t After(int64_t position) const override { return position + 1; }

  Clip Substitute(int64_t position, int micro_batch, int place, int choice) const override {
    constexpr int kTries = 32;
    const Sized planned = RoundOf(position)->packs[PlaceOf(position, micro_batch)].samples[place];
    const RandomKey key = planned.clip.key->With("substitute").With(choice);
    const int32_t frames = planned.clip.window.frames;
    for (int attempt = 0; attempt < kTries; ++attempt) {
      // A shorter clip leaves room for a longer caption.
      const int32_t most = attempt < kTries / 2 || frames <= 5 ? frames : frames - 4;
      const Clip clip = streams_->Any(planned.clip.task, key.With(attempt), most);
      if (clip.item == planned.clip.item) continue;
      const Sized one = rules_.Measure(clip);
      if (one.tokens <= planned.tokens && rules_.Fits(one)) return clip;
    }
    const Sized& shortest = rules_.Shortest(planned.clip.task);
    return shortest.tokens <= planned.tokens ? shortest.clip : planned.clip;
  }

  EpochSummary Summary() const override {
    Packer packer(rules_);
    constexpr int kPacks = 256;
    double packed = 0, clips = 0;
    for (int pack = 0; pack < kPacks; ++pack) packed += std::ssize(packer.Next().samples);
    for (int32_t task = 0; task < streams_->tasks().size(); ++task) {
      clips += static_cast<double>(streams_->ClipsPerEpoch(task));
    }
    return {.steps = clips / (packed / kPacks * micro_batches_)};
  }

  std::string StateAt(int64_t position) const override { return RoundOf(position)->start.State(); }

  absl::Status Resume(int64_t position, std::string_view state) override {
    Packer packer(rules_);
    if (!state.empty()) VT_RETURN_IF_ERROR(packer.Restore(state));
    const std::scoped_lock lock(planning_, recent_mutex_);
    recent_.clear();
    starts_.erase(starts_.lower_bound(position / kStepsInRound), starts_.end());
    starts_.emplace(position / kStepsInRound, std::move(packer));
    return absl::OkStatus();
  }

  EpochSummary::Dropped Oversize(int64_t position) const override {
    return RoundOf(position)->end.oversize();
  }

 private:
  struct Round {
    int64_t number;
    Packer start, end;
    std::vector<Pack> packs;  // By step, then micro-batch.
  };

  int64_t PlaceOf(int64_t position, int micro_batch) const {
    return position % kStepsInRound * micro_batches_ + micro_batch;
  }

  Round Plan(int64_t number, const Packer& start) const {
    Round round{number, start, start};
    std::vector<Pack> packs(kStepsInRound * micro_batches_);
    for (Pack& pack : packs) pack = round.end.Next();
    std::ranges::stable_sort(packs, {}, CostOf);
    std::vector<int32_t> steps(kStepsInRound);
    std::iota(steps.begin(), steps.end(), 0);
    Shuffle(steps, streams_->key().With("steps").With(number));
    for (const int32_t step : steps) {
      const auto first = packs.begin() + int64_t{step} * micro_batches_;
      std::move(first, first + micro_batches_, std::back_inserter(round.packs));
    }
    return round;
  }

  std::shared_ptr<const Round> Recent(int64_t number) const {
    const std::scoped_lock lock(recent_mutex_);
    const auto found = std::ranges::find(recent_, number, &Round::number);
    if (found == recent_.end()) return nullptr;
    recent_.splice(recent_.begin(), recent_, found);
    return recent_.front();
  }

  std::shared_ptr<const Round> RoundOf(int64_t position) const {
    constexpr size_t kKeptRounds = 8;
    constexpr int64_t kRoundsBetweenStarts = 64;
    const int64_t number = position / kStepsInRound;
    if (auto round = Recent(number)) return round;
    // A lock of its own, so that planning the next round holds up no reader of this one.
    const std::scoped_lock lock(planning_);
    const auto& [first, start] = *std::prev(starts_.upper_bound(number));
    std::shared_ptr<const Round> round;
    for (int64_t earlier = number; earlier >= first && !round; --earlier) round = Recent(earlier);
    while (!round || round->number < number) {
      round =
          std::make_shared<Round>(round ? Plan(round->number + 1, round->end) : Plan(first, start));
      if (round->number % kRoundsBetweenStarts == 0) starts_.emplace(round->number, round->start);
      const std::scoped_lock recent_lock(recent_mutex_);
      if (recent_.size() == kKeptRounds) recent_.pop_back();
      recent_.push_front(round);
    }
    return round;
  }

  std::unique_ptr<TaskStreams> streams_;
  PackRules rules_;
  int32_t micro_batches_;
  mutable std::mutex planning_;
  mutable std::map<int64_t, Packer> starts_;  // Of some rounds, from which any other is reached.
  mutable std::mutex recent_mutex_;
  mutable std::list<std::shared_ptr<const Round>> recent_;
};

// One clip in each micro-batch, and the tasks in turn.
class UnpackedPlanner final : public Planner {
 public:
  UnpackedPlanner(std::unique_ptr<TaskStreams> streams, int32_t micro_batches)
      : streams_(std::move(streams)), micro_batches_(micro_batches) {}

  MicroBatch At(int64_t position, int micro_batch) const override {
    const int64_t number = position * micro_batches_ + micro_batch;
    const int32_t tasks = streams_->tasks().size();
    return {{streams_->At(static_cast<int32_t>(number % tasks), number / tasks)}};
  }

  int64_t After(int64_t position) const override { return position + 1; }

  Clip Substitute(int64_t position, int micro_batch, int place, int choice) const override {
    const Clip planned = At(position, micro_batch).clips[place];
    return streams_->Any(planned.task, planned.key->With("substitute").With(choice));
  }

  EpochSummary Summary() const override { return streams_->Summary(); }

 private:
  std::unique_ptr<TaskStreams> streams_;
  int32_t micro_batches_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Planner>> PlanPacks(const v1::JobSpec& spec, const Catalog& catalog,
                                                   const CountTokens& count_tokens) {
  const int32_t micro_batches = spec.train().micro_batches();
  VT_ASSIGN_OR_RETURN(auto streams, TaskStreams::Create(spec, catalog));
  if (!count_tokens) return std::make_unique<UnpackedPlanner>(std::move(streams), micro_batches);
  VT_ASSIGN_OR_RETURN(PackRules rules,
                      PackRules::Create(spec.unified().packing(), *streams, count_tokens));
  return std::make_unique<PackPlanner>(std::move(streams), std::move(rules), micro_batches);
}

}  // namespace vtrain::dataset
