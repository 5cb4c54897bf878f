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

void MarkValidationFiles(JobSurvey& job) {
  absl::flat_hash_set<std::string> identities;
  // Resolving links is slow, and only a file with an equal stamp can be the same.
  absl::flat_hash_set<uint32_t> stamps;
  for (int64_t i = 0; i < job.validation.size(); ++i) {
    if (!job.validation.usable(i)) continue;
    identities.insert(Identity(job.validation.samples.location(i)));
    stamps.insert(job.validation.stamps[i]);
  }
  std::vector<int64_t> shared;
  for (int64_t i = 0; i < job.train.size(); ++i) {
    if (stamps.contains(job.train.stamps[i]) && job.train.usable(i) &&
        identities.contains(Identity(job.train.samples.location(i)))) {
      shared.push_back(i);
    }
  }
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
  const Sifter sifter(spec.data(), /*validation=*/true);
  int64_t candidates = 0, chosen = 0;
  std::string unfit;
  for (int64_t i = 0; i < job.train.size(); ++i) {
    if (!job.train.usable(i)) continue;
    ++candidates;
    if (PlaceOf(job.train.samples[i].name) >= share) continue;
    // What can give no validation clip, such as an image, is still good for training.
    if (const std::string why = sifter.WhyUnusable(job.train.items[i]); why.empty()) {
      job.roles[i] = Role::kSplitOff;
      ++chosen;
    } else if (unfit.empty()) {
      unfit = job.train.Explain(i, why);
    }
  }
  if (chosen > 0 && chosen < candidates) return absl::OkStatus();
  const std::string start = absl::StrCat("data.validation_split: ", ShortestDecimal(share), " of ",
                                         Counted(candidates, "usable file"));
  if (chosen > 0) return Invalid(start, " leaves none to train on; lower it");
  if (!unfit.empty()) return Invalid(start, " holds out none that fits data.clip; ", unfit);
  return Invalid(start, " holds out none; raise it, or name data.validation instead");
}

}  // namespace

absl::Status HoldOut(const v1::JobSpec& spec, JobSurvey& job) {
  if (spec.data().validation_split() > 0) return Split(spec, job);
  MarkValidationFiles(job);
  return absl::OkStatus();
}

}  // namespace vtrain::dataset
