#include "worker/media/annotations.h"

#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "common/status.h"
#include "worker/media/frame_converter.h"
#include "worker/media/frame_folder.h"
#include "worker/media/label_mask.h"
#include "worker/media/location_kinds.h"
#include "worker/media/picture_sequence.h"
#include "worker/media/picture_size.h"
#include "worker/media/skeleton.h"
#include "worker/media/video.h"

namespace vtrain::media {
namespace {

absl::StatusOr<Skeleton> ReadSkeleton(const Input& file) {
  if (file.size() > 16 << 20) return Damaged("it is over 16 MiB, too large for a pose");
  std::string json(file.size(), '\0');
  const int64_t got = file.Read(0, json.data(), file.size());
  if (got < 0) return OpenError(static_cast<int>(-got));
  return ParseSkeleton(json);
}

absl::Status PaintSkeleton(const Input& file, FrameSize size, AVFrame& picture) {
  VT_ASSIGN_OR_RETURN(const Skeleton skeleton, ReadSkeleton(file));
  VT_RETURN_IF_ERROR(AllocatePixels(picture, AV_PIX_FMT_GBRP, size.height, size.width));
  const Canvas canvas{
      {picture.data[2], picture.data[0], picture.data[1]}, picture.linesize[0], size};
  for (uint8_t* plane : canvas.planes) std::memset(plane, 0, size.height * canvas.row_bytes);
  DrawSkeleton(skeleton, canvas);
  return absl::OkStatus();
}

absl::Status PaintMask(Input file, AVFrame& picture) {
  return ReadPicture(std::move(file), [&](const AVFrame& labels, const View& /*shown*/) {
    const FrameSize size{labels.height, labels.width};
    std::vector<uint8_t> rgb(size.bytes());
    const View whole{.width = size.width, .height = size.height};
    VT_RETURN_IF_ERROR(FrameConverter({.size = size}).Convert(labels, whole, rgb.data()));
    VT_RETURN_IF_ERROR(AllocatePixels(picture, AV_PIX_FMT_GRAY8, size.height, size.width));
    MarkForeground(rgb.data(), size, picture.data[0], picture.linesize[0]);
    return absl::OkStatus();
  });
}

class AnnotatedFrames final : public PictureSequence {
 public:
  AnnotatedFrames(Location::Kind kind, FrameFiles files, FrameTimes times)
      : PictureSequence(std::move(times)), kind_(kind), files_(std::move(files)) {}

  absl::StatusOr<Info> Probe() override {
    for (int frame = 0; frame < std::ssize(files_.names); ++frame) {
      VT_ASSIGN_OR_RETURN(const Input file, Open(frame));
      if (skeletons()) VT_RETURN_IF_ERROR(About(NameOf(frame), ReadSkeleton(file).status()));
    }
    return PictureSequence::Probe();
  }

  int64_t Rest() override { return files_.memory_bytes(); }

 private:
  bool skeletons() const { return kind_ == Location::Kind::kSkeletons; }

  std::string NameOf(int frame) const {
    const Annotations annotations = *AnnotationsOf(kind_);
    return absl::StrCat(annotations.folder, "/", files_.names[frame], annotations.ending);
  }

  absl::StatusOr<Input> Open(int frame) const {
    absl::StatusOr<Input> file = files_.Open(NameOf(frame));
    if (!absl::IsNotFound(file.status())) return About(NameOf(frame), std::move(file));
    return Damaged(files_.names[frame], " has no ", NameOf(frame));
  }

  absl::StatusOr<View> Paint(int frame, AVFrame& picture) const {
    const std::string& name = files_.names[frame];
    VT_ASSIGN_OR_RETURN(Input image, About(name, files_.Open(name)));
    VT_ASSIGN_OR_RETURN(const FrameSize size, About(name, PictureSize(std::move(image))));
    VT_ASSIGN_OR_RETURN(Input file, Open(frame));
    const absl::Status painted =
        skeletons() ? PaintSkeleton(file, size, picture) : PaintMask(std::move(file), picture);
    VT_RETURN_IF_ERROR(About(NameOf(frame), painted));
    // A mask is a saved plot, of any size.
    return View{.width = picture.width,
                .height = picture.height,
                .stretched_width = size.width,
                .stretched_height = size.height};
  }

  absl::StatusOr<Info> ProbeFirst() override {
    const Owned<AVFrame> picture(av_frame_alloc());
    VT_ASSIGN_OR_RETURN(const View view, Paint(0, *picture));
    return Info{.width = view.stretched_width, .height = view.stretched_height};
  }

  absl::Status DecodeOne(int frame, const Window& window, uint8_t* rgb) override {
    const Owned<AVFrame> picture(av_frame_alloc());
    VT_ASSIGN_OR_RETURN(const View view, Paint(frame, *picture));
    return FrameConverter(window).Convert(*picture, view, rgb);
  }

  Location::Kind kind_;
  FrameFiles files_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Footage>> OpenAnnotations(const Location& location,
                                                         AccessCheck may_read) {
  VT_ASSIGN_OR_RETURN(FrameFiles files, FrameFiles::List(location.path, std::move(may_read)));
  VT_ASSIGN_OR_RETURN(FrameTimes times,
                      FrameTimes::OfPictures(std::ssize(files.names), location.frames_fps));
  return std::make_unique<AnnotatedFrames>(location.kind, std::move(files), std::move(times));
}

}  // namespace vtrain::media
