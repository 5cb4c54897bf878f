#include "worker/media/video_reader.h"

#include <algorithm>
#include <mutex>
#include <optional>
#include <string>

#include "common/path_roots.h"
#include "common/progress.h"
#include "common/status.h"
#include "worker/media/ffmpeg.h"
#include "worker/media/frame_converter.h"

namespace vtrain::media {
namespace {

// Playlists are left out: a dataset's file must not make us open other files or addresses.
constexpr const char* kContainers =
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,gif,ogg,mxf,h264,hevc,m4v,ivf,yuv4mpegpipe";

class VideoFile {
 public:
  absl::Status Open(const std::filesystem::path& path) {
    VT_RETURN_IF_ERROR(CheckAccess(path, Access::kRead));
    static std::once_flag quiet;
    std::call_once(quiet, av_log_set_level, AV_LOG_FATAL);
    AVDictionary* options = nullptr;
    av_dict_set(&options, "format_whitelist", kContainers, 0);
    AVFormatContext* file = nullptr;
    const int opened =
        avformat_open_input(&file, ("file:" + path.string()).c_str(), nullptr, &options);
    av_dict_free(&options);
    VT_RETURN_IF_ERROR(Check(opened, "open it as a video"));
    file_.reset(file);
    VT_RETURN_IF_ERROR(Check(avformat_find_stream_info(file, nullptr), "read its streams"));
    const int index = av_find_best_stream(file, AVMEDIA_TYPE_VIDEO, -1, -1, &codec_, 0);
    VT_RETURN_IF_ERROR(Check(index, "find a video stream to decode"));
    stream_ = file->streams[index];
    return absl::OkStatus();
  }

  AVStream& stream() { return *stream_; }
  double fps() { return av_q2d(av_guess_frame_rate(file_.get(), stream_, nullptr)); }

  bool Seek(int64_t timestamp) {
    awaiting_key_ = true;
    return av_seek_frame(file_.get(), stream_->index, timestamp, AVSEEK_FLAG_BACKWARD) >= 0;
  }

  // Null at the end, or where the rest of the file is unreadable.
  const AVPacket* NextPacket() {
    for (;;) {
      av_packet_unref(packet_.get());
      if (av_read_frame(file_.get(), packet_.get()) < 0) return nullptr;
      progress::Tick();
      if (packet_->stream_index != stream_->index || packet_->size == 0) continue;
      if ((packet_->flags & AV_PKT_FLAG_KEY) != 0) awaiting_key_ = false;
      if (!awaiting_key_) return packet_.get();
    }
  }

  // Null at the end.
  absl::StatusOr<AVFrame*> NextFrame() {
    if (decoder_ == nullptr) VT_RETURN_IF_ERROR(OpenDecoder());
    for (;;) {
      const int received = avcodec_receive_frame(decoder_.get(), frame_.get());
      if (received == AVERROR_EOF) return nullptr;
      if (received != AVERROR(EAGAIN)) {
        VT_RETURN_IF_ERROR(Check(received, "decode it"));
        return frame_.get();
      }
      VT_RETURN_IF_ERROR(Check(avcodec_send_packet(decoder_.get(), NextPacket()), "decode it"));
    }
  }

 private:
  absl::Status OpenDecoder() {
    decoder_.reset(avcodec_alloc_context3(codec_));
    VT_RETURN_IF_ERROR(
        Check(avcodec_parameters_to_context(decoder_.get(), stream_->codecpar), "decode it"));
    decoder_->pkt_timebase = stream_->time_base;
    decoder_->thread_count = 1;  // The loader decodes several clips at once instead.
    return Check(avcodec_open2(decoder_.get(), codec_, nullptr), "open its decoder");
  }

  Owned<AVFormatContext> file_;
  AVStream* stream_ = nullptr;
  const AVCodec* codec_ = nullptr;
  bool awaiting_key_ = true;  // Nothing before a key frame can be decoded.
  Owned<AVCodecContext> decoder_;
  Owned<AVPacket> packet_{av_packet_alloc()};
  Owned<AVFrame> frame_{av_frame_alloc()};
};

// After a seek it knows frames by their timestamps; otherwise it counts from the start.
absl::Status Decode(const std::filesystem::path& path, const std::vector<int64_t>& timestamps,
                    bool seek, int64_t first, int64_t end, FrameSize size,
                    const FrameDestination& destination) {
  VideoFile file;
  VT_RETURN_IF_ERROR(file.Open(path));
  if (seek && !file.Seek(timestamps[first])) return Damaged("cannot seek");
  FrameConverter converter(Window{.size = size});
  for (int64_t counted = 0, next = first; next < end;) {
    VT_ASSIGN_OR_RETURN(AVFrame * frame, file.NextFrame());
    if (frame == nullptr) return Damaged("it ends before frame ", next);
    if (!timestamps.empty() && frame->pts != AV_NOPTS_VALUE && frame->pts < timestamps[0]) continue;
    int64_t number = counted++;
    if (seek) {
      number = std::ranges::lower_bound(timestamps, frame->pts) - timestamps.begin();
      if (number > next || timestamps[number] != frame->pts) return Damaged("the seek missed");
    }
    if (frame->decode_error_flags != 0 || (frame->flags & AV_FRAME_FLAG_CORRUPT) != 0) {
      return Damaged("frame ", number, " is damaged");
    }
    if (uint8_t* rgb = destination(number))
      VT_RETURN_IF_ERROR(converter.Convert(*frame, ViewOf(file.stream(), *frame, false), rgb));
    if (number == next) ++next;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Timeline> ScanVideo(const std::filesystem::path& path) {
  VideoFile file;
  VT_RETURN_IF_ERROR(file.Open(path));
  Timeline timeline{.fps = file.fps()};
  std::vector<int64_t>& timestamps = timeline.timestamps;
  std::optional<int64_t> first_key;
  while (const AVPacket* packet = file.NextPacket()) {
    // In a file that was cut, frames that are shown before the first key frame lack a reference.
    if (!first_key) first_key = packet->pts;
    if (packet->pts != AV_NOPTS_VALUE && packet->pts < *first_key) continue;
    // An edit list marks the frames that a player leaves out.
    if ((packet->flags & AV_PKT_FLAG_DISCARD) == 0) timestamps.push_back(packet->pts);
  }
  timeline.frames = std::ssize(timestamps);
  if (timestamps.empty()) return Damaged("it has no frames");
  std::ranges::sort(timestamps);
  if (timestamps[0] == AV_NOPTS_VALUE ||
      std::ranges::adjacent_find(timestamps) != timestamps.end()) {
    timestamps.clear();
  }
  return timeline;
}

absl::Status ReadFrames(const std::filesystem::path& path, const Timeline& timeline, int64_t first,
                        int64_t end, FrameSize size, const FrameDestination& destination) {
  if (end > timeline.frames) return Damaged("it has only ", timeline.frames, " frames");
  if (first > 0 && !timeline.timestamps.empty() &&
      Decode(path, timeline.timestamps, /*seek=*/true, first, end, size, destination).ok()) {
    return absl::OkStatus();
  }
  // Some containers seek past the frame, or to one that is not a key frame.
  return Decode(path, timeline.timestamps, /*seek=*/false, first, end, size, destination);
}

}  // namespace vtrain::media
