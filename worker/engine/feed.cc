#include "worker/engine/feed.h"

#include <algorithm>
#include <utility>

#include <absl/log/log.h>
#include <absl/strings/str_join.h>

#include "common/status.h"
#include "worker/report/rank_status.h"

namespace vtrain::engine {
namespace {

int64_t Bytes(int megabytes) { return int64_t{megabytes} << 20; }

double BytesOf(const dataset::BatchShape& shape) {
  return static_cast<double>(shape.size.bytes()) * shape.frames * shape.clips;
}

}  // namespace

media::DecoderOptions DecodingOf(const v1::Data& data, const std::filesystem::path& programs) {
  return {programs, std::chrono::seconds(data.decode_seconds()), Bytes(data.decode_megabytes())};
}

Feed::Feed(const TrainingContext& context, const Catalogs& catalogs,
           const dataset::Planner& planner, Batcher& batcher)
    : context_(context),
      planner_(planner),
      batcher_(batcher),
      shapes_(batcher.inputs().collate ? std::vector<dataset::BatchShape>()
                                       : dataset::BatchShapes(context.spec).value()),
      cache_bytes_(ShareCache(catalogs)),
      decoders_(DecodingOf(context.spec.data(), context.programs)),
      reader_(catalogs.train, decoders_, cache_bytes_.train),
      validation_reader_(catalogs.validation, decoders_, cache_bytes_.validation),
      bad_files_(std::ssize(catalogs.train.items()), context.spec.data().max_bad_share()) {}

// A dataset is cached whole or not at all: a part would rarely be hit.
Feed::CacheBytes Feed::ShareCache(const Catalogs& catalogs) const {
  // The old frames of a file that was replaced would be encoded, and kept under its new content.
  if (batcher_.has_cache() || batcher_.inputs().collate) return {};
  const v1::Data& data = context_.spec.data();
  const Rational fps = planner_.At(0, 0).clips.front().window.fps;
  int64_t left = Bytes(data.cache_megabytes());
  const auto take = [&](int64_t needed) { return needed > left ? 0 : (left -= needed, needed); };
  const auto largest = std::ranges::max_element(
      shapes_, {}, [](const dataset::BatchShape& shape) { return shape.size.bytes(); });
  CacheBytes bytes;
  if (data.crop() == v1::CROP_CENTER && data.min_crop_area() == 1) {
    bytes.train = take(data::BytesToCache(catalogs.train, largest->size, fps));
  }
  bytes.validation = take(
      data::BytesToCache(catalogs.validation, {data.clip().height(), data.clip().width()}, fps));
  return bytes;
}

// The next micro-batch stands for all in its views, and for a pack also in its clips.
double Feed::BytesOfBatch() const {
  double bytes = shapes_.empty() ? 1 : BytesOf(*std::ranges::max_element(shapes_, {}, BytesOf));
  if (!batcher_.inputs().complete && !shapes_.empty()) return bytes;
  for (const dataset::Clip& clip : planner_.At(position_, 0).clips) {
    const data::Row row = RowOf(reader_.catalog(), clip, batcher_.inputs(), RandomKey(0));
    if (shapes_.empty()) bytes += static_cast<double>(clip.window.bytes());
    for (const auto& [name, view] : row.views) bytes += static_cast<double>(view.window.bytes());
  }
  return bytes;
}

data::PrefetchOptions Feed::Prefetching() const {
  const parallel::Group& group = context_.group;
  // On a GPU the worker's cores have little else to do.
  const int threads = group.device().is_cpu() ? 1 : std::min(at::get_num_threads(), 16);
  const int useful = context_.spec.train().micro_batches() / group.size() + threads;
  const double room =
      static_cast<double>(Bytes(context_.spec.data().prefetch_megabytes())) / BytesOfBatch();
  const int ahead = static_cast<int>(std::clamp<double>(room, 1, useful));
  return {std::min(threads, ahead), ahead};
}

void Feed::Seek(int64_t position, int64_t steps_to_come) {
  const parallel::Group& group = context_.group;
  position_ = position;
  data::LoaderOptions options{.position = position,
                              .steps = steps_to_come,
                              .micro_batches = context_.spec.train().micro_batches(),
                              .rank = group.rank(),
                              .ranks = group.size(),
                              .prefetch = Prefetching(),
                              .pinned = group.device().is_cuda() && batcher_.inputs().video};
  batcher_.BeginRowsIn(options, reader_.catalog(), context_.spec.train());
  loader_.emplace(planner_, reader_, bad_files_, options);
}

absl::StatusOr<std::vector<data::Batch>> Feed::Next() {
  constexpr int64_t kAnnounced = 5;
  VT_ASSIGN_OR_RETURN(data::Loader::Step step, loader_->Next());
  last_position_ = std::exchange(position_, planner_.After(position_));
  report::NoteReplacedClips(std::ssize(step.replaced));
  for (const auto& [problem, quarantined] : step.replaced) {
    const std::string text = "another clip replaced " + problem;
    if (quarantined) {
      context_.events.Notice(absl::StrCat(text, "; the file is quarantined (", bad_files_.count(),
                                          " of ", reader_.catalog().items().size(), " are bad)"));
    } else if (++replaced_clips_ > kAnnounced) {
      LOG(WARNING) << Printable(text) << " (" << replaced_clips_ << " so far)";
    } else {
      context_.events.Notice(text + (replaced_clips_ == kAnnounced ? "; see logs/ for more" : ""));
    }
  }
  VT_RETURN_IF_ERROR(batcher_.Finish(step.batches, step.rows));
  return std::move(step.batches);
}

int64_t Feed::CountClips() const {
  int64_t clips = 0;
  for (int number = 0; number < context_.spec.train().micro_batches(); ++number) {
    clips += std::ssize(planner_.At(last_position_, number).clips);
  }
  return clips;
}

std::map<std::string, double> Feed::ReportPacks(double step_seconds) {
  if (!batcher_.inputs().collate) return {};
  const int packs = context_.spec.train().micro_batches();
  double tokens = 0;
  for (int number = 0; number < packs; ++number) {
    tokens += static_cast<double>(planner_.At(last_position_, number).tokens);
  }
  const dataset::EpochSummary::Dropped oversize = planner_.Oversize(last_position_);
  if (oversize.files > 10 * announced_oversize_) {
    announced_oversize_ = oversize.files;
    const auto name = [&](std::string* text, int64_t item) {
      *text += dataset::Describe(reader_.catalog().sample(item));
    };
    context_.events.Notice(absl::StrCat(
        "unified.packing: has left out ", Counted(oversize.files, "sample"),
        " so far as too long, such as ", absl::StrJoin(oversize.examples, ", ", name)));
  }
  return {{"tokens", tokens},
          {"tokens_per_second", tokens / step_seconds},
          {"pack_fill", tokens / packs / context_.spec.unified().packing().max_tokens()},
          {"oversize_samples", static_cast<double>(oversize.files)}};
}

std::string Feed::Describe(const std::vector<int64_t>& micro_batches) const {
  constexpr size_t kNamed = 8;
  std::vector<std::string> names;
  for (const int64_t number : micro_batches) {
    for (const dataset::Clip& clip : planner_.At(last_position_, static_cast<int>(number)).clips) {
      if (names.size() < kNamed)
        names.push_back(reader_.Describe(clip));
      else if (names.size() == kNamed)
        names.emplace_back("...");
    }
  }
  return absl::StrJoin(names, ", ");
}

}  // namespace vtrain::engine
