#include "worker/eval/samples.h"

#include <algorithm>
#include <set>
#include <vector>

#include "worker/media/video_writer.h"

namespace vtrain::eval {
namespace {

// Enlarges small clips without smoothing them, frames each in black with even sides, and stacks
// them: [T, N * H', W', 3].
at::Tensor Stack(const at::Tensor& clips) {
  constexpr int64_t kLegibleHeight = 160;
  constexpr int64_t kBorder = 2;
  const int64_t zoom = std::max<int64_t>(1, kLegibleHeight / clips.size(2));
  const at::Tensor large = clips.repeat_interleave(zoom, 2).repeat_interleave(zoom, 3);
  return at::constant_pad_nd(large, {0, 0, kBorder, kBorder + large.size(3) % 2, kBorder,
                                     kBorder + large.size(2) % 2})
      .transpose(0, 1)
      .flatten(1, 2)
      .contiguous();
}

media::FrameSize SizeOf(const at::Tensor& frames) {
  return {static_cast<int>(frames.size(-3)), static_cast<int>(frames.size(-2))};
}

}  // namespace

at::Tensor StackPadded(const std::vector<at::Tensor>& clips) {
  int64_t frames = 0, height = 0, width = 0;
  for (const at::Tensor& clip : clips) {
    frames = std::max(frames, clip.size(0));
    height = std::max(height, clip.size(1));
    width = std::max(width, clip.size(2));
  }
  std::vector<at::Tensor> padded;
  padded.reserve(clips.size());
  for (const at::Tensor& clip : clips) {
    padded.push_back(at::constant_pad_nd(
        clip, {0, 0, 0, width - clip.size(2), 0, height - clip.size(1), 0, frames - clip.size(0)}));
  }
  return at::stack(padded);
}

absl::Status WriteSampleVideo(const std::filesystem::path& path, const at::Tensor& clips,
                              double fps) {
  const at::Tensor frames = Stack(clips);
  return media::WriteMp4(path, frames.const_data_ptr<uint8_t>(), frames.size(0), SizeOf(frames),
                         fps);
}

absl::StatusOr<std::string> SamplePicture(const at::Tensor& clips) {
  std::vector<at::Tensor> columns;
  for (const int64_t frame : std::set<int64_t>{0, clips.size(1) / 2, clips.size(1) - 1}) {
    columns.push_back(Stack(clips.narrow(1, frame, 1)));
  }
  return Png(at::cat(columns, 2)[0]);
}

absl::Status WriteVideo(const std::filesystem::path& path, const at::Tensor& video, double fps) {
  const at::Tensor frames =
      at::constant_pad_nd(video, {0, 0, 0, video.size(2) % 2, 0, video.size(1) % 2}).contiguous();
  return media::WriteMp4(path, frames.const_data_ptr<uint8_t>(), frames.size(0), SizeOf(frames),
                         fps);
}

absl::StatusOr<std::string> PictureOfVideos(const std::vector<at::Tensor>& videos) {
  int64_t frames = 0;
  std::vector<at::Tensor> rows;
  for (const at::Tensor& video : videos) {
    frames = std::max(frames, video.size(0));
    rows.push_back(at::stack({video[0], video[video.size(0) / 2], video[-1]}));
  }
  return SamplePicture(StackPadded(rows).slice(1, 0, frames));
}

at::Tensor Strip(const at::Tensor& video) { return video.transpose(0, 1).flatten(1, 2); }

absl::StatusOr<std::string> Png(const at::Tensor& picture) {
  const at::Tensor dense = picture.contiguous();
  return media::EncodePng(dense.const_data_ptr<uint8_t>(), SizeOf(dense));
}

absl::StatusOr<std::string> Animation(const at::Tensor& video, double fps) {
  constexpr int kLongestSide = 256;
  constexpr int64_t kMostFrames = 48;
  const int64_t stride = (video.size(0) + kMostFrames - 1) / kMostFrames;
  const at::Tensor frames = video.slice(0, 0, std::nullopt, stride).contiguous();
  const media::FrameSize size = SizeOf(frames);
  const int longest = std::max({size.height, size.width, kLongestSide});
  const auto scaled = [&](int side) { return std::max(1, side * kLongestSide / longest); };
  return media::EncodeGif(frames.const_data_ptr<uint8_t>(), frames.size(0), size,
                          {scaled(size.height), scaled(size.width)},
                          fps / static_cast<double>(stride));
}

}  // namespace vtrain::eval
