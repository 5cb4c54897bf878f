#include "worker/media/strip.h"

#include <string>
#include <utility>
#include <vector>

#include "common/status.h"
#include "common/text.h"
#include "worker/media/frame_converter.h"
#include "worker/media/frame_times.h"
#include "worker/media/video.h"

namespace vtrain::media {
namespace {

// Nothing in an image says where its frames meet, so only their shape can show a wrong count.
absl::Status CheckParts(const View& view, int count) {
  constexpr double kWidestAspect = 2.5;  // Above the cinema's, and below two frames of 4:3.
  const std::optional<View> part = view.Part(0, count);
  const std::string prompts = Counted(count, "prompt");
  if (!part) {
    return Damaged("its width of ", view.ShownSize().width, " does not divide into frames for ",
                   prompts);
  }
  const auto [height, width] = part->ShownSize();
  if (width >= height && width <= kWidestAspect * height) return absl::OkStatus();
  return Damaged("with ", prompts, " its frames are ", width, "x", height,
                 width < height ? ": either they are portrait, or it has too many prompts"
                                : ", so wide that it must have too few prompts");
}

class Strip final : public Footage {
 public:
  Strip(std::string path, int count, FrameTimes times)
      : path_(std::move(path)), count_(count), times_(std::move(times)) {}

  absl::StatusOr<Info> Probe() override {
    Info info = times_.Describe();
    VT_RETURN_IF_ERROR(Read([&](const AVFrame& /*image*/, const View& view) {
      const FrameSize size = view.Part(0, count_)->ShownSize();
      info.width = size.width;
      info.height = size.height;
      return absl::OkStatus();
    }));
    return info;
  }

  absl::Status Decode(const Window& window, uint8_t* rgb) override {
    VT_ASSIGN_OR_RETURN(const std::vector<int> frames, times_.Select(window));
    return Read([&](const AVFrame& image, const View& view) {
      std::vector<View> parts;
      parts.reserve(frames.size());
      for (const int frame : frames) parts.push_back(*view.Part(frame, count_));
      return FrameConverter(window).Convert(image, parts, rgb);
    });
  }

  int64_t Rest() override { return 0; }

 private:
  absl::Status Read(const PictureSink& use) const {
    VT_ASSIGN_OR_RETURN(Input input, Input::OfFile(path_));
    return ReadPicture(std::move(input), [&](const AVFrame& image, const View& view) {
      VT_RETURN_IF_ERROR(CheckParts(view, count_));
      return use(image, view);
    });
  }

  std::string path_;
  int count_;
  FrameTimes times_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Footage>> OpenStrip(const Location& location) {
  VT_ASSIGN_OR_RETURN(FrameTimes times, FrameTimes::OfPictures(location.size, location.frames_fps));
  return std::make_unique<Strip>(location.path, static_cast<int>(location.size), std::move(times));
}

}  // namespace vtrain::media
