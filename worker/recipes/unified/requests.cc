#include "worker/recipes/unified/requests.h"

#include <algorithm>
#include <any>
#include <tuple>
#include <utility>

#include <ATen/ATen.h>

#include "common/frame_rate.h"
#include "common/spec_fields.h"
#include "common/spec_unified.h"
#include "common/status.h"
#include "common/tasks.h"
#include "worker/dataset/plan/task_geometry.h"

namespace vtrain::recipes::unified {
namespace {

constexpr const char* kRequest = "host/request";

bool IsPicture(const media::Info& info) { return info.image || info.frames == 1; }

// `source` is null unless the prompt has one.
v1::TaskKind KindOf(const v1::Unified& options, const v1::Prompt& prompt,
                    const media::Info* source) {
  if (prompt.has_task()) return prompt.task();
  if (source != nullptr && spec::AsksForText(prompt))
    return IsPicture(*source) ? v1::TASK_KIND_IMAGE_TO_TEXT : v1::TASK_KIND_VIDEO_TO_TEXT;
  if (source != nullptr)
    return IsPicture(*source) ? v1::TASK_KIND_IMAGE_EDIT : v1::TASK_KIND_VIDEO_EDIT;
  if (!prompt.last_image().empty()) return v1::TASK_KIND_FIRST_AND_LAST_FRAME_TO_VIDEO;
  if (!prompt.image().empty()) return v1::TASK_KIND_FIRST_FRAME_TO_VIDEO;
  const auto makes_videos = [](v1::TaskKind kind) {
    return !spec::IsImage(kind) && !spec::IsUnderstanding(kind);
  };
  const bool video = options.sampling().has_frames()
                         ? options.sampling().frames() > 1
                         : std::ranges::any_of(options.tasks(), makes_videos, &v1::Task::kind);
  return video ? v1::TASK_KIND_TEXT_TO_VIDEO : v1::TASK_KIND_TEXT_TO_IMAGE;
}

// Gives a prompt's row its views and its request.
class Preparation {
 public:
  Preparation(const v1::JobSpec& spec, const Networks& networks, const v1::Prompt& wanted,
              data::Row& row)
      : spec_(spec), networks_(networks), wanted_(wanted), row_(row) {}

  absl::Status Run(const engine::Prompt::Probe& probe) {
    const std::string& given = wanted_.source().empty() ? wanted_.image() : wanted_.source();
    // Without a picture to follow, a sample is square.
    dataset::Track first{.info = {.width = 1, .height = 1}};
    if (!given.empty()) {
      VT_ASSIGN_OR_RETURN(first, probe(given));
    }
    task_ = TaskFor(spec_.unified(), KindOf(spec_.unified(), wanted_,
                                            wanted_.source().empty() ? nullptr : &first.info));
    const media::Window target = Target(first.info);
    row_.plan = Request{task_.kind(), target};
    if (!wanted_.source().empty()) return AddSource(first, target);
    if (given.empty()) return absl::OkStatus();
    const bool ends = !wanted_.last_image().empty();
    if (networks_.LatentGrid(target).frames < (ends ? 3 : 2)) {
      return Invalid("unified.sampling.frames: ", target.frames,
                     " leave nothing to generate besides the given frames");
    }
    row_.views[kFirstFrame] = {first.media, {.size = target.size}};
    if (!ends) return absl::OkStatus();
    VT_ASSIGN_OR_RETURN(const dataset::Track last, probe(wanted_.last_image()));
    row_.views[kLastFrame] = {last.media,
                              {.first_frame = last.info.frames - 1, .size = target.size}};
    return absl::OkStatus();
  }

 private:
  media::FrameSize Nearest(const media::Info& info, int32_t size) const {
    return dataset::NearestSize({info.height, info.width}, size, spec_.data().bucket_grid());
  }

  media::Window Target(const media::Info& given) const {
    const v1::Sampling& sampling = spec_.unified().sampling();
    media::Window window{.size = sampling.has_height()
                                     ? media::FrameSize{sampling.height(), sampling.width()}
                                     : Nearest(given, task_.size())};
    if (spec::IsImage(task_.kind())) return window;
    window.fps = RateOf(spec_.data());
    const bool chosen = sampling.has_frames() && !spec::IsUnderstanding(task_.kind());
    window.frames =
        chosen ? sampling.frames() : dataset::TaskFrames(task_.max_seconds(), window.fps);
    if (!wanted_.source().empty())
      window.frames =
          std::min(window.frames, dataset::TaskFrames(given.duration.value(), window.fps));
    return window;
  }

  absl::Status AddSource(const dataset::Track& source, const media::Window& target) {
    if (!spec::IsImage(task_.kind()) && IsPicture(source.info)) {
      return Invalid(wanted_.source(), " is an image, and ", spec::KindName(task_.kind()),
                     " needs a video");
    }
    media::Window seen = target;
    seen.size = Nearest(source.info, task_.vision_size());
    row_.views[VisionEncoder::kName] = {source.media, networks_.VisionWindow(seen)};
    if (spec::IsEdit(task_.kind())) row_.views[kSource] = {source.media, target};
    return absl::OkStatus();
  }

  const v1::JobSpec& spec_;
  const Networks& networks_;
  const v1::Prompt& wanted_;
  data::Row& row_;
  v1::Task task_;
};

}  // namespace

data::Batch Request::ToBatch(const data::Row& row) {
  const auto& [kind, target] = std::any_cast<const Request&>(row.plan);
  data::Batch batch = row.fields;
  batch[kRequest] =
      at::tensor({static_cast<int>(kind), target.frames, target.size.height, target.size.width},
                 at::device(at::kCPU).dtype(at::kInt));
  return batch;
}

Request Request::Of(const data::Batch& batch) {
  const auto values = batch.at(kRequest).accessor<int, 1>();
  return {static_cast<v1::TaskKind>(values[0]),
          {.frames = values[1], .size = {values[2], values[3]}}};
}

absl::Status CheckRequests(const v1::Unified& options, const Networks& networks) {
  const v1::Sampling& sampling = options.sampling();
  for (int i = 0; const v1::Prompt& prompt : sampling.prompts()) {
    const std::string key = spec::IndexKey("unified.sampling.prompts", i++);
    if (!prompt.source().empty() && networks.vision() == nullptr) {
      return Invalid(key,
                     ".source: needs a vision tower, and the job has no unified.encoders.image");
    }
    if (!spec::AsksForText(prompt) && networks.latents() == nullptr) {
      return Invalid(key,
                     ".text: asks for a picture, and the job has no unified.encoders.autoencoder");
    }
  }
  if (networks.latents() == nullptr) return absl::OkStatus();
  const SizeRule rule = networks.LatentRule();
  const media::FrameSize any{static_cast<int>(rule.height), static_cast<int>(rule.width)};
  return rule.Check(
      "unified.sampling.", sampling.frames(),
      sampling.has_height() ? media::FrameSize{sampling.height(), sampling.width()} : any);
}

engine::Prompt PromptOf(const v1::JobSpec& spec, const Networks& networks,
                        const v1::Prompt& wanted) {
  return {.caption = wanted.text(),
          .complete = [&](const engine::Prompt::Probe& probe, data::Row& row) {
            return Preparation(spec, networks, wanted, row).Run(probe);
          }};
}

v1::Task TaskFor(const v1::Unified& options, v1::TaskKind kind) {
  const auto likeness = [&](const v1::Task& task) {
    return std::tuple(task.kind() == kind,
                      spec::IsUnderstanding(task.kind()) == spec::IsUnderstanding(kind),
                      spec::IsImage(task.kind()) == spec::IsImage(kind),
                      spec::IsEdit(task.kind()) == spec::IsEdit(kind));
  };
  v1::Task task = *std::ranges::max_element(options.tasks(), {}, likeness);
  if (likeness(task) < std::tuple(false, true, true, true)) task.clear_system();
  task.set_kind(kind);
  return task;
}

Rational RateOf(const v1::Data& data) {
  return ParseFrameRate(data.fps().empty() ? dataset::kTaskRate : data.fps()).value();
}

}  // namespace vtrain::recipes::unified
