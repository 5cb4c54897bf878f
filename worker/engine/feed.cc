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
      shapes_(dataset::BatchShapes(context.spec).value()),
      cache_bytes_(ShareCache(catalogs)),
      decoders_(DecodingOf(context.spec.data(), context.programs)),
      reader_(catalogs.train, decoders_, cache_bytes_.train),
      validation_reader_(catalogs.validation, decoders_, cache_bytes_.validation),
      bad_files_(std::ssize(catalogs.train.items()), context.spec.data().max_bad_share()) {}

// A dataset is cached whole or not at all: a part would rarely be hit.
Feed::CacheBytes Feed::ShareCache(const Catalogs& catalogs) const {
  // The old frames of a file that was replaced would be encoded, and kept under its new content.
  if (batcher_.has_cache()) return {};
  const v1::Data& data = context_.spec.data();
  const Rational fps = planner_.At(0, 0).clips.front().window.fps;
  int64_t left = Bytes(data.cache_megabytes());
  const auto take = [&](int64_t needed) { return needed > left ? 0 : (left -= needed, needed); };
  const auto largest = std::ranges::max_element(
      shapes_, {}, [](const dataset::BatchShape& shape) { return shape.size.bytes(); });
  CacheBytes bytes;
  if (data.crop() == v1::CROP_CENTER) {
    bytes.train = take(data::BytesToCache(catalogs.train, largest->size, fps));
  }
  bytes.validation = take(
      data::BytesToCache(catalogs.validation, {data.clip().height(), data.clip().width()}, fps));
  return bytes;
}

data::PrefetchOptions Feed::Prefetching() const {
  const parallel::Group& group = context_.group;
  // On a GPU the worker's cores have little else to do.
  const int threads = group.device().is_cpu() ? 1 : std::min(at::get_num_threads(), 16);
  const int useful = context_.spec.train().micro_batches() / group.size() + threads;
  const double room = static_cast<double>(Bytes(context_.spec.data().prefetch_megabytes())) /
                      BytesOf(*std::ranges::max_element(shapes_, {}, BytesOf));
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
  if (!batcher_.only_video()) {
    options.begin_row = [this](const dataset::Clip& clip, RandomKey place) {
      return batcher_.Begin(reader_.catalog(), clip, KeyOfCaption(context_.spec.train(), place));
    };
  }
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
