#include "worker/engine/job_data.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "common/spec_fields.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/report/rank_status.h"

namespace vtrain::engine {
namespace {

absl::StatusOr<data::Catalog> Index(const std::string& key,
                                    const google::protobuf::RepeatedPtrField<v1::Source>& sources,
                                    const data::IndexOptions& options) {
  report::Enter(v1::ACTIVITY_INDEXING);
  data::Catalog all;
  for (int i = 0; i < sources.size(); ++i) {
    VT_ASSIGN_OR_RETURN(
        const data::Catalog one,
        About(spec::IndexKey(key, i) + ".path", data::IndexSource(sources[i].path(), options)));
    all.Append(one);
  }
  return all;
}

// Knows the validation videos under any of their names.
class HeldOut {
 public:
  explicit HeldOut(const data::Catalog& validation) {
    for (const data::Video& video : validation.videos) paths_.insert(Resolved(video));
  }

  int64_t CountIn(const data::Catalog& catalog) const {
    return std::ranges::count_if(catalog.videos, [this](const auto& video) { return Has(video); });
  }

  // A job that validates on all that it trains on does so on purpose, and is left as it is.
  void RemoveFrom(data::Catalog& train) const {
    if (CountIn(train) == std::ssize(train.videos)) return;
    for (const data::Video& video : std::exchange(train.videos, {})) {
      if (Has(video)) {
        train.left_out.push_back(ValidUtf8(video.path.string()) +
                                 ": it is held out for validation");
      } else {
        train.videos.push_back(video);
      }
    }
  }

 private:
  static std::filesystem::path Resolved(const data::Video& video) {
    std::error_code ignored;
    return std::filesystem::weakly_canonical(video.path, ignored);
  }
  bool Has(const data::Video& video) const {
    return !paths_.empty() && paths_.contains(Resolved(video));
  }

  std::set<std::filesystem::path> paths_;
};

void ReportLeftOut(const data::Catalog& catalog, const std::string& whole_list,
                   report::EventSink& events) {
  constexpr int64_t kNamed = 5;
  const int64_t count = std::ssize(catalog.left_out);
  for (int64_t i = 0; i < std::min(count, kNamed); ++i) {
    events.Notice("left out " + catalog.left_out[i]);
  }
  if (count > kNamed) {
    events.Notice(absl::StrCat("left out ", Counted(count - kNamed, "more file"), "; ", whole_list,
                               " lists all"));
  }
}

}  // namespace

absl::Status CheckData(const v1::Data& data) {
  const data::IndexOptions options{.min_frames = data.clip().frames(), .first_is_enough = true};
  VT_RETURN_IF_ERROR(Index("data.train", data.train(), options).status());
  return Index("data.validation", data.validation(), options).status();
}

absl::StatusOr<Catalogs> PrepareCatalogs(const v1::Data& data, const checkpoint::Attempt& attempt,
                                         bool resuming, report::EventSink& events,
                                         const std::function<bool()>& cancelled) {
  const data::IndexOptions options{.min_frames = data.clip().frames(), .cancelled = cancelled};
  const std::filesystem::path frozen = attempt.run().root() / "index.json";
  Catalogs catalogs;
  VT_ASSIGN_OR_RETURN(catalogs.validation, Index("data.validation", data.validation(), options));
  const HeldOut held_out(catalogs.validation);
  if (resuming) {
    VT_ASSIGN_OR_RETURN(const std::string text, ReadFile(frozen));
    VT_ASSIGN_OR_RETURN(catalogs.train, About(frozen.string(), data::Catalog::FromJson(text)));
  } else {
    VT_ASSIGN_OR_RETURN(catalogs.train, Index("data.train", data.train(), options));
    held_out.RemoveFrom(catalogs.train);
    VT_RETURN_IF_ERROR(attempt.CommitFile(frozen, catalogs.train.ToJson()));
  }
  ReportLeftOut(catalogs.train, frozen, events);
  if (data.validation().empty()) return catalogs;
  if (held_out.CountIn(catalogs.train) > 0) {
    events.Notice("data.validation has videos that are trained on, so its scores are not held out");
  }
  const std::filesystem::path record = attempt.run().root() / "validation-index.json";
  VT_RETURN_IF_ERROR(attempt.CommitFile(record, catalogs.validation.ToJson()));
  ReportLeftOut(catalogs.validation, record, events);
  return catalogs;
}

}  // namespace vtrain::engine
