#include "worker/dataset/plan/task_set.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/progress.h"
#include "common/tasks.h"
#include "common/text.h"
#include "worker/dataset/plan/bucket_table.h"
#include "worker/dataset/plan/task_geometry.h"

namespace vtrain::dataset {
namespace {

// Fewer would be one latent frame, as an image is.
constexpr int32_t kFewestFrames = 5;

v1::Data WithRate(v1::Data data) {
  if (data.fps().empty()) data.set_fps(kTaskRate);
  return data;
}

bool IsBlank(const std::string& text) { return absl::StripAsciiWhitespace(text).empty(); }

bool Asks(const Sample& sample) {
  return std::ranges::any_of(sample.fields, [](const auto& field) {
    return !IsBlank(field.second) && (absl::EqualsIgnoreCase(field.first, "instruction") ||
                                      absl::EqualsIgnoreCase(field.first, "question"));
  });
}

// The part of the item that a clip may show: no more than its source has too.
Item Usable(const Sample& sample, Item item) {
  item.image = IsStill(item);
  const Track* source = sample.track("source");
  if (source != nullptr && source->info.duration.value() < item.duration.value()) {
    item.duration = source->info.duration;
  }
  return item;
}

}  // namespace

TaskSet::TaskSet(const v1::JobSpec& spec, bool validation)
    : tasks_(spec.unified().tasks().begin(), spec.unified().tasks().end()),
      sampler_(WithRate(spec.data())),
      grid_(spec.data().bucket_grid()),
      needs_caption_(spec.unified().encoders().default_caption().empty()) {
  const v1::Data& data = spec.data();
  const bool own_sources = validation && !data.validation().empty();
  for (const v1::Source& source : own_sources ? data.validation() : data.train()) {
    std::vector<bool>& feeds = feeds_.emplace_back();
    for (const v1::Task& task : tasks_) {
      feeds.push_back(source.groups().empty() ||
                      std::ranges::count(source.groups(), spec::GroupOf(task)) > 0);
    }
  }
}

TaskSet::Obstacle TaskSet::Examine(int32_t task, const Sample& sample, const Item& item) const {
  const v1::TaskKind kind = tasks_[task].kind();
  if (!feeds_[item.source][task]) return Obstacle::kOtherGroup;
  const bool still = IsStill(item);
  if (still != spec::IsImage(kind)) return still ? Obstacle::kImage : Obstacle::kVideo;
  const Track* source = sample.track("source");
  if (source == nullptr && spec::IsEdit(kind)) return Obstacle::kNoSource;
  if (source != nullptr && !spec::IsEdit(kind)) return Obstacle::kSource;
  if (!spec::IsUnderstanding(kind) && Asks(sample)) return Obstacle::kQuestion;
  if (source != nullptr && IsStill({source->info}) != still) return Obstacle::kUnlikeSource;
  if (needs_caption_ && std::ranges::all_of(sample.captions, IsBlank)) return Obstacle::kNoCaption;
  if (still || FramesIn(task, Usable(sample, item).duration.value()) >= kFewestFrames) {
    return Obstacle::kNone;
  }
  return Obstacle::kTooShort;
}

std::string TaskSet::Describe(Obstacle obstacle) const {
  switch (obstacle) {
    case Obstacle::kOtherGroup:
      return "its dataset's groups name other tasks";
    case Obstacle::kImage:
      return "it is an image, and a video is needed";
    case Obstacle::kVideo:
      return "it is a video, and an image is needed";
    case Obstacle::kNoSource:
      return "it has no source to edit";
    case Obstacle::kSource:
      return "it has a source, which only an edit takes";
    case Obstacle::kQuestion:
      return "it has an instruction or a question, which only understanding takes";
    case Obstacle::kUnlikeSource:
      return "one of it and its source is an image, and the other a video";
    case Obstacle::kNoCaption:
      return "it has no caption, and unified.encoders.default_caption is not set";
    case Obstacle::kTooShort:
      return absl::StrCat("it gives fewer than ", kFewestFrames, " frames at ",
                          sampler_.fps().value(), " fps within max_seconds");
    case Obstacle::kNone:
      break;
  }
  return "";
}

std::string TaskSet::WhyUnusable(const Sample& sample, const Item& item) const {
  Obstacle last = Obstacle::kOtherGroup;
  for (int32_t task = 0; task < size(); ++task) last = std::max(last, Examine(task, sample, item));
  return last == Obstacle::kNone ? "" : "it suits no task: " + Describe(last);
}

std::vector<std::vector<int32_t>> TaskSet::Members(const Catalog& catalog) const {
  std::vector<std::vector<int32_t>> members(size());
  for (int32_t i = 0; i < std::ssize(catalog.items()); ++i, progress::Tick()) {
    const Sample sample = catalog.sample(i);
    for (int32_t task = 0; task < size(); ++task) {
      if (Examine(task, sample, catalog.items()[i]) == Obstacle::kNone) members[task].push_back(i);
    }
  }
  return members;
}

std::string TaskSet::WhyEmpty(int32_t task, const Catalog& catalog) const {
  if (catalog.items().empty()) return "there is none";
  const auto obstacle = [&](int64_t i) {
    return Examine(task, catalog.sample(i), catalog.items()[i]);
  };
  int64_t nearest = 0;
  Obstacle last = obstacle(0);
  for (int64_t i = 1; i < std::ssize(catalog.items()); ++i, progress::Tick()) {
    if (const Obstacle one = obstacle(i); one > last) {
      nearest = i;
      last = one;
    }
  }
  return absl::StrCat(ValidUtf8(dataset::Describe(catalog.sample(nearest))), ": ", Describe(last));
}

int32_t TaskSet::SizeOf(int32_t task) const {
  const v1::Task& settings = tasks_[task];
  return spec::IsUnderstanding(settings.kind()) ? settings.vision_size() : settings.size();
}

int32_t TaskSet::FramesIn(int32_t task, double seconds) const {
  if (spec::IsImage(tasks_[task].kind())) return 1;
  return TaskFrames(std::min(seconds, tasks_[task].max_seconds()), sampler_.fps());
}

media::Window TaskSet::Cut(int32_t task, const Sample& sample, const Item& item,
                           std::optional<RandomKey> key, int32_t most_frames) const {
  const Item usable = Usable(sample, item);
  const int32_t frames = std::min(FramesIn(task, usable.duration.value()), most_frames);
  const media::FrameSize frame = NearestSize({item.height, item.width}, SizeOf(task), grid_);
  if (!key || spec::IsUnderstanding(tasks_[task].kind())) {
    return sampler_.Tile(usable, frames, frame, 0);
  }
  return sampler_.Draw(usable, frames, frame, key->With("window"));
}

std::vector<BatchShape> TaskSet::Shapes(int32_t task) const {
  std::vector<BatchShape> shapes;
  for (const media::FrameSize frame : TaskSizes(SizeOf(task), grid_)) {
    shapes.push_back({.name = spec::KindName(tasks_[task].kind()),
                      .clips = 1,
                      .frames = FramesIn(task, tasks_[task].max_seconds()),
                      .size = frame});
  }
  return shapes;
}

}  // namespace vtrain::dataset
