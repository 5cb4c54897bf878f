#include "worker/dataset/index/preview_command.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_format.h>

#include "common/file_system.h"
#include "common/rpc.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/dataset/index/job_survey.h"
#include "worker/media/companions.h"
#include "worker/media/video_writer.h"

namespace vtrain::dataset {
namespace {

namespace fs = std::filesystem;
using Pixels = std::vector<uint8_t>;  // [frames, height, width, 3]

constexpr int kChannels = 3;

// The frames row by row, in a grid that is about square.
absl::StatusOr<std::string> Sheet(const Pixels& pixels, const media::Window& window) {
  const int columns = static_cast<int>(std::ceil(std::sqrt(window.frames)));
  const int rows = (window.frames + columns - 1) / columns;
  const int64_t height = window.size.height, row_bytes = int64_t{kChannels} * window.size.width;
  const media::FrameSize size{.height = rows * window.size.height,
                              .width = columns * window.size.width};
  Pixels sheet(size.bytes());
  for (int64_t frame = 0; frame < window.frames; ++frame) {
    for (int64_t y = 0; y < height; ++y) {
      const int64_t cell_row = (frame / columns * height + y) * columns + frame % columns;
      std::copy_n(&pixels[(frame * height + y) * row_bytes], row_bytes,
                  &sheet[cell_row * row_bytes]);
    }
  }
  return media::EncodePng(sheet.data(), size);
}

// Players need even sizes, so an odd clip's last row or column is repeated.
absl::Status WriteVideo(const fs::path& path, const Pixels& pixels, const media::Window& window,
                        double fps) {
  const int64_t height = window.size.height, row_bytes = int64_t{kChannels} * window.size.width;
  const media::FrameSize size{.height = window.size.height + window.size.height % 2,
                              .width = window.size.width + window.size.width % 2};
  Pixels even;
  even.reserve(size.bytes() * window.frames);
  for (int64_t frame = 0; frame < window.frames; ++frame) {
    for (int64_t y = 0; y < size.height; ++y) {
      const uint8_t* row = &pixels[(frame * height + std::min(y, height - 1)) * row_bytes];
      const uint8_t* end = row + row_bytes;
      even.insert(even.end(), row, end);
      if (size.width != window.size.width) even.insert(even.end(), end - kChannels, end);
    }
  }
  return media::WriteMp4(path, even.data(), window.frames, size, fps);
}

class Previewer {
 public:
  Previewer(const v1::JobSpec& spec, const Catalog& catalog, const Planner& planner,
            const Surroundings& surroundings)
      : micro_batches_(spec.train().micro_batches()),
        catalog_(catalog),
        planner_(planner),
        progress_(surroundings.progress),
        decoders_(DecoderOptionsFor(spec.data(), surroundings)),
        on_stop_(surroundings.stop, [this] { decoders_.Cancel(); }) {}

  absl::Status WriteClips(int count, const fs::path& folder, v1::DataPreview& preview) {
    progress_.done = 0;
    progress_.total = count;
    for (int64_t step = 1, position = 0;; ++step, position = planner_.After(position)) {
      for (int micro_batch = 0; micro_batch < micro_batches_; ++micro_batch) {
        const MicroBatch batch = planner_.At(position, micro_batch);
        for (int place = 0; place < std::ssize(batch.clips); ++place) {
          const fs::path stem = folder / absl::StrFormat("clip-%03d", preview.clips_size());
          v1::PreviewClip& entry = *preview.add_clips();
          entry.set_step(static_cast<int32_t>(step));
          entry.set_micro_batch(micro_batch);
          const auto choose = [&](int choice) {
            return choice == 0 ? batch.clips[place]
                               : planner_.Substitute(position, micro_batch, place, choice);
          };
          VT_RETURN_IF_ERROR(WriteFirstReadable(choose, stem, entry));
          if (++progress_.done == count) return absl::OkStatus();
        }
      }
    }
  }

 private:
  absl::Status WriteFirstReadable(const std::function<Clip(int choice)>& choose,
                                  const fs::path& stem, v1::PreviewClip& entry) {
    constexpr int kMaxChoices = 16;
    for (int choice = 0; choice < kMaxChoices; ++choice) {
      const Clip clip = choose(choice);
      const Sample sample = catalog_.sample(clip.item);
      const absl::StatusOr<Pixels> pixels = DecodeSideBySide(sample, clip.window);
      if (pixels.ok()) return Write(clip, sample, *pixels, stem, entry);
      const absl::Status& status = pixels.status();
      if (absl::IsCancelled(status) || absl::IsInternal(status)) return status;
      entry.add_replaces(ValidUtf8(About(Describe(sample), status).message()));
    }
    return Damaged("a clip and its substitutes cannot be decoded; ", entry.replaces(0));
  }

  // Each frame, and to its right those of the sample's tracks.
  absl::StatusOr<Pixels> DecodeSideBySide(const Sample& sample, const media::Window& window) {
    const int64_t panels = 1 + std::ssize(sample.tracks);
    const int64_t rows = int64_t{window.frames} * window.size.height;
    const int64_t row_bytes = int64_t{kChannels} * window.size.width;
    Pixels all(window.bytes() * panels), one(window.bytes());
    for (int64_t panel = 0; panel < panels; ++panel) {
      const Track* track = panel == 0 ? nullptr : &sample.tracks[panel - 1];
      media::Window own = window;
      if (track != nullptr && track->name.starts_with(spec::kReferenceTrack)) {
        own = media::OneFrame(window, 0);
      }
      VT_RETURN_IF_ERROR(decoders_.Decode(track ? track->media : sample.media, own, one.data()));
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t own_row = row % (int64_t{own.frames} * window.size.height);
        std::copy_n(&one[own_row * row_bytes], row_bytes, &all[(row * panels + panel) * row_bytes]);
      }
    }
    return all;
  }

  absl::Status Write(const Clip& clip, const Sample& sample, const Pixels& pixels,
                     const fs::path& stem, v1::PreviewClip& entry) const {
    media::Window window = clip.window;
    entry.set_path(ValidUtf8(Describe(sample)));
    entry.mutable_captions()->Add(sample.captions.begin(), sample.captions.end());
    entry.set_first_frame(static_cast<int32_t>(window.first_frame));
    entry.set_frames(window.frames);
    entry.set_stride(window.stride);
    entry.set_width(window.size.width);
    entry.set_height(window.size.height);
    for (const Track& track : sample.tracks) entry.add_tracks(track.name);
    window.size.width *= 1 + entry.tracks_size();
    entry.set_sheet(stem.filename().string() + ".png");
    VT_ASSIGN_OR_RETURN(const std::string sheet, Sheet(pixels, window));
    VT_RETURN_IF_ERROR(FileSystem().WriteFile(stem.parent_path() / entry.sheet(), sheet));
    if (window.frames == 1) return absl::OkStatus();
    entry.set_video(stem.filename().string() + ".mp4");
    const double fps =
        window.fps.numerator != 0 ? window.fps.value() : catalog_.items()[clip.item].fps;
    return WriteVideo(stem.parent_path() / entry.video(), pixels, window, fps / window.stride);
  }

  const int micro_batches_;
  const Catalog& catalog_;
  const Planner& planner_;
  Progress& progress_;
  media::DecoderPool decoders_;
  std::stop_callback<std::function<void()>> on_stop_;
};

}  // namespace

absl::StatusOr<v1::DataPreview> Preview(const v1::JobSpec& spec, const PreviewRequest& request,
                                        const Surroundings& surroundings) {
  const fs::path folder = fs::absolute(request.folder);
  const bool existed = Exists(folder);
  if (std::error_code error; existed && !(IsFolder(folder) && fs::is_empty(folder, error))) {
    return absl::AlreadyExistsError(folder.string() + " already exists; name a new folder");
  }
  VT_ASSIGN_OR_RETURN(JobSurvey survey, SurveyJob(spec, {}, surroundings));
  VT_ASSIGN_OR_RETURN(const Catalogs catalogs, MakeCatalogs(std::move(survey)));
  VT_ASSIGN_OR_RETURN(const auto planner, PlanTraining(spec, catalogs));
  v1::DataPreview preview;
  preview.set_folder(ValidUtf8(folder.native()));
  preview.mutable_notes()->Add(catalogs.train.notes.begin(), catalogs.train.notes.end());

  FileSystem disk;
  VT_RETURN_IF_ERROR(disk.EnsureFolder(folder));
  // Half a preview would stand in the way of the next try.
  absl::Cleanup undo = [&] {
    for (const v1::PreviewClip& clip : preview.clips()) {
      for (const std::string& name : {clip.sheet(), clip.video()}) unlink((folder / name).c_str());
    }
    if (!existed) rmdir(folder.c_str());
  };
  VT_RETURN_IF_ERROR(Previewer(spec, catalogs.train, *planner, surroundings)
                         .WriteClips(request.clips, folder, preview));
  VT_RETURN_IF_ERROR(disk.WriteFile(folder / "clips.json", ToJson(preview) + "\n"));
  std::move(undo).Cancel();
  return preview;
}

}  // namespace vtrain::dataset
