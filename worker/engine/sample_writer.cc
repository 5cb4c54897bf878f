#include "worker/engine/sample_writer.h"

#include <vector>

#include <absl/strings/str_format.h>

#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/eval/samples.h"

namespace vtrain::engine {
namespace {

constexpr const char* kStaged = "sample";
constexpr const char* kOverviewEnding = "-videos.png";

std::string CaptionName(int64_t number) { return absl::StrFormat("caption-%02d", number); }

}  // namespace

std::string SampleWriter::LastEnding(const Generation& generation) {
  if (generation.videos > 0) return kOverviewEnding;
  return absl::StrCat("-", CaptionName(generation.captions - 1), ".txt");
}

absl::Status SampleWriter::WriteClips(Evaluator::Clips kind, const ScoredClips& scored) {
  if (!scored.samples.defined()) return absl::OkStatus();
  const bool held_out = kind == Evaluator::Clips::kHeldOut;
  const std::string name = held_out ? "" : "-train";
  if (scored.samples.size(1) > 1) {
    VT_RETURN_IF_ERROR(
        eval::WriteSampleVideo(attempt_.Staged(kStaged), scored.samples, scored.fps));
    VT_RETURN_IF_ERROR(Commit(name + ".mp4"));
  }
  VT_ASSIGN_OR_RETURN(const std::string picture, eval::SamplePicture(scored.samples));
  shown_.pictures[held_out ? "val/samples" : "train/samples"] = picture;
  return WriteFile(name + ".png", picture);
}

absl::Status SampleWriter::WriteGenerated(const Generated& generated,
                                          const Generation& generation) {
  for (const auto& [number, caption] : generated.captions) {
    const std::string text = ValidUtf8(caption);
    shown_.texts["samples/" + CaptionName(number)] = text;
    VT_RETURN_IF_ERROR(WriteFile(absl::StrCat("-", CaptionName(number), ".txt"), text + "\n"));
  }
  if (generated.videos.empty()) return absl::OkStatus();
  std::vector<at::Tensor> all;
  for (const auto& [number, video] : generated.videos) {
    VT_RETURN_IF_ERROR(WriteVideo(number, video, generation));
    all.push_back(video);
    progress::Tick();
  }
  VT_ASSIGN_OR_RETURN(const std::string picture, eval::PictureOfVideos(all));
  return WriteFile(kOverviewEnding, picture);
}

absl::Status SampleWriter::WriteVideo(int64_t number, const at::Tensor& video,
                                      const Generation& generation) {
  const std::string name = absl::StrFormat("video-%02d", number);
  if (generation.strips || video.size(0) == 1) {
    VT_ASSIGN_OR_RETURN(const std::string picture, eval::Png(eval::Strip(video)));
    shown_.pictures["samples/" + name] = picture;
    return WriteFile(absl::StrCat("-", name, ".png"), picture);
  }
  VT_RETURN_IF_ERROR(eval::WriteVideo(attempt_.Staged(kStaged), video, generation.fps));
  VT_RETURN_IF_ERROR(Commit(absl::StrCat("-", name, ".mp4")));
  VT_ASSIGN_OR_RETURN(shown_.pictures["samples/" + name], eval::Animation(video, generation.fps));
  return absl::OkStatus();
}

absl::Status SampleWriter::WriteFile(std::string_view ending, std::string_view bytes) {
  VT_RETURN_IF_ERROR(attempt_.files().WriteFile(attempt_.Staged(kStaged), bytes));
  return Commit(ending);
}

absl::Status SampleWriter::Commit(std::string_view ending) {
  const std::filesystem::path path = attempt_.run().root() / "samples" /
                                     absl::StrCat(checkpoint::StepName(evaluation_.step()), ending);
  VT_RETURN_IF_ERROR(attempt_.Commit(kStaged, path));
  evaluation_.add_sample_paths(path);
  return absl::OkStatus();
}

}  // namespace vtrain::engine
