#include "worker/data/loader.h"

#include <optional>
#include <utility>

#include "common/status.h"

namespace vtrain::data {
namespace {

// Any video, resampled so that it fills the window however short it is.
std::optional<dataset::Clip> Stretched(const dataset::Catalog& catalog, media::Window window,
                                       RandomKey key) {
  const int64_t item = key.Below(std::ssize(catalog.items()));
  const Rational duration = catalog.items()[item].duration;
  if (duration.numerator == 0) return std::nullopt;
  window.first_frame = 0;
  window.stride = 1;
  window.fps = {window.frames * duration.denominator, duration.numerator};
  return dataset::Clip{item, window};
}

}  // namespace

Loader::Loader(const dataset::Planner& planner, ClipReader& reader, BadFiles& bad_files,
               const LoaderOptions& options)
    : planner_(planner),
      reader_(reader),
      bad_files_(bad_files),
      options_(options),
      batches_per_step_(options.micro_batches / options.ranks),
      positions_{{0, options.position}},
      batches_(options.steps * batches_per_step_, options.prefetch,
               [this](int64_t index) { return LoadBatch(index); }) {}

absl::StatusOr<Loader::Step> Loader::Next() {
  Step step;
  for (int64_t i = 0; i < batches_per_step_; ++i) {
    VT_ASSIGN_OR_RETURN(Step one, batches_.Next());
    step.batches.push_back(std::move(one.batches.front()));
    step.rows.push_back(std::move(one.rows.front()));
    step.replaced.insert(step.replaced.end(), one.replaced.begin(), one.replaced.end());
  }
  const std::scoped_lock lock(mutex_);
  const auto [taken, position] = *positions_.begin();
  positions_.try_emplace(taken + 1, planner_.After(position));
  positions_.erase(taken);
  return step;
}

int64_t Loader::PositionOf(int64_t step) {
  const std::scoped_lock lock(mutex_);
  while (!positions_.contains(step)) {
    const auto [last, position] = *positions_.rbegin();
    positions_[last + 1] = planner_.After(position);
  }
  return positions_[step];
}

absl::StatusOr<bool> Loader::Try(const dataset::Clip& clip, RandomKey key, const at::Tensor& rgb,
                                 Step& step) {
  if (bad_files_.IsQuarantined(clip.item)) return false;
  Row row = options_.begin_row ? options_.begin_row(clip, key) : Row{.needs_pixels = true};
  const absl::Status read = reader_.Read(clip, row, rgb);
  if (absl::IsInternal(read) || absl::IsCancelled(read)) return read;
  bad_files_.Note(clip.item, read);
  if (read.ok()) {
    if (options_.begin_row) step.rows.front().push_back(std::move(row));
    return true;
  }
  const std::string text(About(reader_.Describe(clip), read).message());
  if (bad_files_.TooMany()) {
    // A stalled mount hangs decoders too, and a new attempt may find it back.
    return absl::Status(
        absl::IsAborted(read) ? absl::StatusCode::kUnavailable : absl::StatusCode::kInvalidArgument,
        absl::StrCat("data.max_bad_share: ", bad_files_.count(), " of ",
                     reader_.catalog().items().size(), " files cannot be read; the last was ",
                     text));
  }
  step.replaced.push_back({text, absl::IsAborted(read)});
  return false;
}

absl::StatusOr<Loader::Step> Loader::LoadBatch(int64_t index) {
  constexpr int kMaxChoices = 32;
  const int64_t position = PositionOf(index / batches_per_step_);
  const int number = static_cast<int>(index % batches_per_step_) * options_.ranks + options_.rank;
  const std::vector<dataset::Clip> clips = planner_.At(position, number).clips;
  Step step;
  step.rows.emplace_back();
  Batch& batch = step.batches.emplace_back();
  if (!options_.packs) {
    batch["video"] = NewClips(std::ssize(clips), clips.front().window, options_.pinned);
  }
  for (int place = 0; place < std::ssize(clips); ++place) {
    const RandomKey key = KeyOfPlace(position, number, place);
    const at::Tensor rgb = options_.packs ? at::Tensor() : batch.at("video")[place];
    VT_ASSIGN_OR_RETURN(bool read, Try(clips[place], key, rgb, step));
    for (int choice = 1; !read && choice < kMaxChoices; ++choice) {
      VT_ASSIGN_OR_RETURN(
          read, Try(planner_.Substitute(position, number, place, choice), key, rgb, step));
    }
    // The only files that are long enough for this shape may all be bad.
    for (int choice = 0; !read && !options_.packs && choice < kMaxChoices; ++choice) {
      const auto clip = Stretched(reader_.catalog(), clips[place].window, key.With(choice));
      VT_ASSIGN_OR_RETURN(read, clip ? Try(*clip, key, rgb, step) : false);
    }
    if (read) continue;
    return Damaged(
        kMaxChoices, " clips in a row could not be read; the last was ",
        step.replaced.empty() ? reader_.Describe(clips[place]) : step.replaced.back().text);
  }
  return step;
}

}  // namespace vtrain::data
