#include "worker/engine/job_data.h"

#include <algorithm>
#include <set>
#include <thread>

#include <absl/strings/match.h>

#include "common/index_process.h"
#include "common/path_roots.h"
#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/report/rank_status.h"

namespace vtrain::engine {
namespace {

constexpr const char* kValidationIndex = "validation-index.json";

// The coordinator has filled the cache, so this opens only the files that have changed since.
absl::Status WriteIndexes(const TrainingContext& context, bool resuming) {
  const checkpoint::Attempt& attempt = *context.attempt;
  std::vector<std::string> flags = RootsOfProcess().Flags();
  flags.push_back("--into=" + attempt.Staged(kTrainIndex).parent_path().string());
  if (resuming) flags.emplace_back("--only-validation");
  VT_ASSIGN_OR_RETURN(IndexProcess index,
                      IndexProcess::Start(context.programs / "vt-data", context.spec, flags));
  std::optional<absl::Status> outcome;
  for (; !outcome; outcome = index.Poll()) {
    if (context.stop_requested()) return absl::CancelledError("stopped while indexing");
    if (index.TakeProgress()) progress::Tick();
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  VT_RETURN_IF_ERROR(*outcome);
  for (const char* name : {kTrainIndex, kValidationIndex}) {
    if (!Exists(attempt.Staged(name))) continue;
    VT_RETURN_IF_ERROR(attempt.Commit(name, attempt.run().root() / name));
  }
  return absl::OkStatus();
}

absl::StatusOr<dataset::Catalog> ReadIndex(const TrainingContext& context, const char* name) {
  constexpr int64_t kNamed = 5;
  const std::filesystem::path file = std::filesystem::path(context.spec.output()) / name;
  VT_ASSIGN_OR_RETURN(dataset::Catalog catalog, dataset::Catalog::Read(file));
  const std::vector<std::string> left_out = std::exchange(catalog.left_out, {});
  if (context.attempt == nullptr) return catalog;
  const int64_t count = std::ssize(left_out);
  for (int64_t i = 0; i < std::min(count, kNamed); ++i) {
    context.events.Notice("left out " + left_out[i]);
  }
  if (count > kNamed) {
    context.events.Notice(absl::StrCat("left out ", Counted(count - kNamed, "more file"), "; ",
                                       file.string(), " lists all"));
  }
  for (const std::string& note : catalog.notes) {
    // CheckSamples counts those files, if the recipe reads captions.
    if (absl::StrContains(note, "no caption, though others have one")) continue;
    context.events.Notice(note);
  }
  return catalog;
}

// A resumed run may have been given validation videos that its frozen index trains on.
bool Overlap(const Catalogs& catalogs) {
  std::set<std::pair<std::string, int64_t>> held_out;
  for (int64_t i = 0; i < std::ssize(catalogs.validation.items()); ++i) {
    const media::Location location = catalogs.validation.sample(i).media;
    held_out.emplace(location.path, location.offset);
  }
  for (int64_t i = 0; i < std::ssize(catalogs.train.items()); ++i) {
    const media::Location location = catalogs.train.sample(i).media;
    if (held_out.contains({location.path, location.offset})) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<Catalogs> PrepareCatalogs(const TrainingContext& context, bool resuming) {
  report::Enter(v1::ACTIVITY_INDEXING);
  const v1::Data& data = context.spec.data();
  const bool validates = !data.validation().empty() || data.validation_split() > 0;
  if (context.attempt != nullptr && (!resuming || !data.validation().empty())) {
    VT_RETURN_IF_ERROR(WriteIndexes(context, resuming));
  }
  context.group.Barrier();
  Catalogs catalogs;
  VT_ASSIGN_OR_RETURN(catalogs.train, ReadIndex(context, kTrainIndex));
  if (validates) {
    VT_ASSIGN_OR_RETURN(catalogs.validation, ReadIndex(context, kValidationIndex));
  }
  if (resuming && context.attempt != nullptr && !data.validation().empty() && Overlap(catalogs)) {
    context.events.Notice(
        "data.validation has videos that are trained on, so its scores are not held out");
  }
  return catalogs;
}

}  // namespace vtrain::engine
