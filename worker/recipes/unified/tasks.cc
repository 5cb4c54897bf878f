#include "worker/recipes/unified/tasks.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "common/tasks.h"
#include "worker/dataset/plan/draws.h"
#include "worker/dataset/plan/task_geometry.h"
#include "worker/engine/sample_fields.h"

namespace vtrain::recipes::unified {
namespace {

std::string ColumnOr(const dataset::Sample& sample, std::string_view column,
                     const std::string& otherwise) {
  for (const auto& [name, text] : sample.fields) {
    if (absl::EqualsIgnoreCase(name, column) && !absl::StripAsciiWhitespace(text).empty())
      return text;
  }
  return otherwise;
}

}  // namespace

std::string SystemTextOf(const v1::Task& task) {
  if (!task.system().empty()) return task.system();
  const char* medium = spec::IsImage(task.kind()) ? "image" : "video";
  if (spec::IsUnderstanding(task.kind())) return absl::StrCat("Tell what the ", medium, " shows.");
  if (spec::IsEdit(task.kind())) return absl::StrCat("Change the ", medium, " as you are told.");
  return absl::StrCat("Make the ", medium, " that is described.");
}

std::vector<int64_t> GivenFrames(v1::TaskKind kind, int64_t latent_frames) {
  const bool ends = kind == v1::TASK_KIND_FIRST_AND_LAST_FRAME_TO_VIDEO;
  // With both of two given, nothing would be left to learn.
  if (ends && latent_frames > 2) return {0, latent_frames - 1};
  if (ends || kind == v1::TASK_KIND_FIRST_FRAME_TO_VIDEO) return {0};
  return {};
}

Plan PlanOf(const v1::JobSpec& spec, const Networks& networks, const dataset::Sample& sample,
            const dataset::Clip& clip) {
  const v1::Unified& options = spec.unified();
  const v1::Task& task = options.tasks(clip.task);
  const std::string caption = engine::CaptionOf(
      sample, {.default_caption = options.encoders().default_caption()}, clip.key);
  const auto dropped = [&](const char* what, double share) {
    return clip.key && dataset::Uniform(clip.key->With(what)) < share;
  };

  Plan plan{.kind = task.kind(), .key = clip.key.value_or(RandomKey(0))};
  Conversation conversation{.system = ColumnOr(sample, "instruction", SystemTextOf(task))};
  const auto show = [&](const media::Location& media, const media::Window& whole) {
    const media::Window window = networks.VisionWindow(whole);
    plan.views[VisionEncoder::kName] = {media, window};
    conversation.vision = networks.VisionGrid(window);
  };
  if (spec::IsUnderstanding(task.kind())) {
    show(sample.media, clip.window);
    conversation.text = ColumnOr(sample, "question", "");
    conversation.answer = caption;
  } else {
    plan.views[kTarget] = {sample.media, clip.window};
    conversation.target = networks.LatentGrid(clip.window);
    if (!dropped("caption dropout", options.caption_dropout())) conversation.text = caption;
  }
  if (spec::IsEdit(task.kind()) && !dropped("source dropout", options.source_dropout())) {
    const dataset::Track& source = *sample.track(kSource);
    const auto window = [&](int32_t size) {
      return dataset::SourceWindow(clip.window, source.info, size, spec.data().bucket_grid());
    };
    show(source.media, window(task.vision_size()));
    plan.views[kSource] = {source.media, window(task.size())};
    conversation.source = networks.LatentGrid(window(task.size()));
  }
  plan.pieces = networks.chat().Lay(conversation);
  return plan;
}

}  // namespace vtrain::recipes::unified
