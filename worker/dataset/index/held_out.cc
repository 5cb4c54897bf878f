#include "worker/dataset/index/held_out.h"

#include <cmath>

#include <absl/container/flat_hash_set.h>

#include "common/progress.h"
#include "common/random_key.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/plan/sifter.h"

namespace vtrain::dataset {
namespace {

// The same under any of a sample's names.
std::string Identity(const media::Location& location) {
  progress::Tick();
  std::error_code ignored;
  return absl::StrCat(location.offset, " ", location.column, " ",
                      std::filesystem::weakly_canonical(location.path, ignored).native());
}

// The training samples that are one of `held_out`'s chosen ones, under any name.
template <typename Chosen>
std::vector<int64_t> SharedWith(const Survey& held_out, const Chosen& chosen,
                                const JobSurvey& job) {
  absl::flat_hash_set<std::string> identities;
  // Resolving links is slow, and only a file with an equal stamp can be the same.
  absl::flat_hash_set<uint32_t> stamps;
  for (int64_t i = 0; i < held_out.size(); ++i) {
    if (!chosen(i)) continue;
    identities.insert(Identity(held_out.samples.location(i)));
    stamps.insert(held_out.stamps[i]);
  }
  std::vector<int64_t> shared;
  for (int64_t i = 0; i < job.train.size(); ++i) {
    if (job.roles[i] == Role::kTrain && stamps.contains(job.train.stamps[i]) &&
        job.train.usable(i) && identities.contains(Identity(job.train.samples.location(i)))) {
      shared.push_back(i);
    }
  }
  return shared;
}

void MarkValidationFiles(JobSurvey& job) {
  const std::vector<int64_t> shared =
      SharedWith(job.validation, [&](int64_t i) { return job.validation.usable(i); }, job);
  // A job that validates on all that it trains on does so on purpose, and is left as it is.
  if (!shared.empty() && shared.size() + job.train.problems.size() == job.train.items.size()) {
    job.validation.notes.emplace_back(
        "data.validation has videos that are trained on, so its scores are not held out");
    return;
  }
  for (const int64_t i : shared) job.roles[i] = Role::kInValidation;
}

// In [0, 1). Users compare runs across versions, so the formula must never change.
double PlaceOf(std::string_view name) {
  constexpr int kMantissaBits = 53;
  const uint64_t hash = RandomKey(0).With(name).value();
  return std::ldexp(static_cast<double>(hash >> (64 - kMantissaBits)), -kMantissaBits);
}

absl::Status Split(const v1::JobSpec& spec, JobSurvey& job) {
  const double share = spec.data().validation_split();
  const Suitability judge(spec, /*validation=*/true);
  int64_t candidates = 0, chosen = 0;
  std::string unfit;
  for (int64_t i = 0; i < job.train.size(); ++i) {
    if (!job.train.usable(i)) continue;
    ++candidates;
    if (PlaceOf(job.train.samples[i].name) >= share) continue;
    // What can give no validation clip, such as an image, is still good for training.
    if (const std::string why = judge.WhyUnusable(job.train.samples, i, job.train.items[i]);
        why.empty()) {
      job.roles[i] = Role::kSplitOff;
      ++chosen;
    } else if (unfit.empty()) {
      unfit = job.train.Explain(i, why);
    }
  }
  const auto split_off = [&](int64_t i) { return job.roles[i] == Role::kSplitOff; };
  for (const int64_t i : SharedWith(job.train, split_off, job)) {
    job.roles[i] = Role::kInValidation;
    ++chosen;
  }
  if (chosen > 0 && chosen < candidates) return absl::OkStatus();
  const std::string start = absl::StrCat("data.validation_split: ", ShortestDecimal(share), " of ",
                                         Counted(candidates, "usable file"));
  if (chosen > 0) return Invalid(start, " leaves none to train on; lower it");
  const char* shape = spec.eval().has_frames() ? "eval.frames" : "data.clip";
  if (!unfit.empty()) return Invalid(start, " holds out none that fits ", shape, "; ", unfit);
  return Invalid(start, " holds out none; raise it, or name data.validation instead");
}

}  // namespace

absl::Status HoldOut(const v1::JobSpec& spec, JobSurvey& job) {
  if (spec.data().validation_split() > 0) return Split(spec, job);
  MarkValidationFiles(job);
  return absl::OkStatus();
}

}  // namespace vtrain::dataset
