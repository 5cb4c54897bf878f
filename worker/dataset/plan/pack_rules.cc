#include "worker/dataset/plan/pack_rules.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "common/progress.h"
#include "common/status.h"
#include "common/tasks.h"
#include "common/text.h"

namespace vtrain::dataset {

int64_t MaxSampleTokens(const v1::Packing& packing) {
  if (!packing.has_max_sample_tokens()) return packing.max_tokens();
  return std::min(packing.max_sample_tokens(), packing.max_tokens());
}

PackRules::PackRules(v1::Packing packing, const TaskStreams& streams, CountTokens count_tokens)
    : packing_(std::move(packing)),
      streams_(&streams),
      count_tokens_(std::move(count_tokens)),
      tasks_(streams.tasks().size()) {}

absl::StatusOr<PackRules> PackRules::Create(const v1::Packing& packing, const TaskStreams& streams,
                                            CountTokens count_tokens) {
  constexpr int kMostGroups = std::numeric_limits<Groups>::digits;
  constexpr int64_t kFirstProbes = 256;
  if (packing.mandatory_size() > kMostGroups) {
    return Invalid("unified.packing.mandatory: has more than ", kMostGroups, " entries");
  }
  PackRules rules(packing, streams, std::move(count_tokens));
  for (int entry = 0; entry < packing.mandatory_size(); ++entry) {
    const Groups group = Groups{1} << entry;
    for (int32_t task = 0; task < streams.tasks().size(); ++task) {
      if (!spec::Meets(streams.tasks()[task], packing.mandatory(entry))) continue;
      rules.tasks_[task].meets |= group;
      rules.mandatory_ |= group;
    }
    if ((rules.mandatory_ & group) == 0) {
      return Invalid("unified.packing.mandatory: no task is in '",
                     Printable(packing.mandatory(entry)), "'");
    }
  }
  // Only a job that is about to be refused has all of its samples counted.
  for (int64_t probes = kFirstProbes;; probes *= 2) {
    bool exhausted = true;
    for (int32_t task = 0; task < streams.tasks().size(); ++task) {
      rules.Probe(task, std::min(probes, streams.ClipsPerEpoch(task)));
      exhausted &= probes >= streams.ClipsPerEpoch(task);
    }
    const absl::Status verdict = rules.SetLimits();
    if (verdict.ok()) return rules;
    if (exhausted) return verdict;
  }
}

Sized PackRules::Measure(const Clip& clip) const {
  const Catalog& catalog = streams_->catalog();
  const Sample sample = catalog.sample(clip.item);
  const auto count = [&](const Clip& one) {
    return std::max<int64_t>(1, count_tokens_(sample, catalog.items()[clip.item], one));
  };
  Sized sized{clip, count(clip)};
  sized.whole_tokens = sized.tokens;
  if (spec::IsEdit(streams_->tasks()[clip.task].kind())) {
    sized.whole_tokens = std::max(sized.tokens, count({clip.item, clip.window, clip.task}));
  }
  return sized;
}

void PackRules::Probe(int32_t task, int64_t clips) {
  for (Task& known = tasks_[task]; known.probed < clips; ++known.probed, progress::Tick()) {
    const Sized one = Measure(streams_->At(task, known.probed));
    if (known.probed > 0 && one.whole_tokens >= known.shortest.whole_tokens) continue;
    known.shortest = one;
    known.shortest_number = known.probed;
  }
}

absl::Status PackRules::SetLimits() {
  for (int32_t task = 0; task < std::ssize(tasks_); ++task) {
    const Sized& shortest = tasks_[task].shortest;
    if (shortest.whole_tokens <= MaxSampleTokens(packing_)) continue;
    return Invalid("unified.packing.",
                   packing_.has_max_sample_tokens() ? "max_sample_tokens" : "max_tokens",
                   ": no sample of ", streams_->Name(task), " fits in ", MaxSampleTokens(packing_),
                   " tokens; the shortest, ",
                   ValidUtf8(Describe(streams_->catalog().sample(shortest.clip.item))), ", has ",
                   shortest.whole_tokens, "; raise this, or lower the task's sizes or max_seconds");
  }
  Reserves reserves;
  for (int32_t task = 0; task < std::ssize(tasks_); ++task) {
    Task& known = tasks_[task];
    const int64_t others = Reserve(mandatory_ & ~known.meets, reserves);
    known.limit = std::min(MaxSampleTokens(packing_), packing_.max_tokens() - others);
    if (Fits(known.shortest)) continue;
    return Invalid("unified.packing.mandatory: the shortest sample of ", streams_->Name(task),
                   " and those of the groups that must go with it have ",
                   known.shortest.whole_tokens + others, " tokens, and max_tokens is ",
                   packing_.max_tokens());
  }
  return absl::OkStatus();
}

int64_t PackRules::Reserve(Groups groups, Reserves& known) const {
  if (groups == 0) return 0;
  if (const auto found = known.find(groups); found != known.end()) return found->second;
  const Groups first = Groups{1} << std::countr_zero(groups);
  int64_t least = std::numeric_limits<int64_t>::max();
  for (const Task& task : tasks_) {
    if ((task.meets & first) == 0) continue;
    least = std::min(least, task.shortest.whole_tokens + Reserve(groups & ~task.meets, known));
  }
  return known[groups] = least;
}

}  // namespace vtrain::dataset
