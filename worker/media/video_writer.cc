#include "worker/media/video_writer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <absl/cleanup/cleanup.h>

#include "common/status.h"
#include "worker/media/ffmpeg.h"

extern "C" {
#include <libavutil/opt.h>
}

namespace vtrain::media {
namespace {

Owned<AVCodecContext> NewEncoder(const AVCodec* codec, AVPixelFormat format, FrameSize size,
                                 AVRational time_base) {
  Owned<AVCodecContext> encoder(avcodec_alloc_context3(codec));
  encoder->pix_fmt = format;
  encoder->height = size.height;
  encoder->width = size.width;
  encoder->time_base = time_base;
  encoder->thread_count = 1;
  return encoder;
}

// Into padded rows, which FFmpeg's vector code may read beyond.
absl::StatusOr<Owned<AVFrame>> RgbFrame(const uint8_t* rgb, FrameSize size) {
  Owned<AVFrame> frame(av_frame_alloc());
  VT_RETURN_IF_ERROR(AllocatePixels(*frame, AV_PIX_FMT_RGB24, size.height, size.width));
  av_image_copy_plane(frame->data[0], frame->linesize[0], rgb, 3 * size.width, 3 * size.width,
                      size.height);
  return frame;
}

absl::StatusOr<Owned<AVCodecContext>> OpenVideoEncoder(FrameSize size, double fps) {
  const AVCodec* codec = avcodec_find_encoder_by_name("libx264");
  if (codec == nullptr) codec = avcodec_find_encoder(AV_CODEC_ID_MPEG4);
  Owned<AVCodecContext> encoder =
      NewEncoder(codec, AV_PIX_FMT_YUV420P, size, av_inv_q(av_d2q(fps > 0 ? fps : 25, 60000)));
  encoder->colorspace = AVCOL_SPC_SMPTE170M;  // What swscale writes.
  encoder->flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  // Nearly lossless, so that the artefacts that one sees are the model's.
  if (av_opt_set(encoder->priv_data, "crf", "12", 0) < 0) encoder->qmax = 3;
  av_opt_set(encoder->priv_data, "preset", "veryfast", 0);
  VT_RETURN_IF_ERROR(Check(avcodec_open2(encoder.get(), codec, nullptr), "open a video encoder"));
  return encoder;
}

// A null frame flushes the encoder.
absl::Status EncodeInto(AVFormatContext& file, AVCodecContext& encoder, const AVFrame* frame) {
  VT_RETURN_IF_ERROR(Check(avcodec_send_frame(&encoder, frame), "encode a frame"));
  const Owned<AVPacket> packet(av_packet_alloc());
  while (avcodec_receive_packet(&encoder, packet.get()) == 0) {
    packet->duration = 1;
    av_packet_rescale_ts(packet.get(), encoder.time_base, file.streams[0]->time_base);
    VT_RETURN_IF_ERROR(Check(av_interleaved_write_frame(&file, packet.get()), "write a video"));
  }
  return absl::OkStatus();
}

void AddStream(AVFormatContext& file, const AVCodecContext& encoder) {
  AVStream* stream = avformat_new_stream(&file, nullptr);
  stream->time_base = encoder.time_base;
  avcodec_parameters_from_context(stream->codecpar, &encoder);
}

// In the encoder's size and format.
absl::StatusOr<Owned<AVFrame>> Converted(const uint8_t* rgb, FrameSize size, SwsContext& scaler,
                                         const AVCodecContext& encoder) {
  VT_ASSIGN_OR_RETURN(const Owned<AVFrame> source, RgbFrame(rgb, size));
  Owned<AVFrame> frame(av_frame_alloc());
  VT_RETURN_IF_ERROR(AllocatePixels(*frame, encoder.pix_fmt, encoder.height, encoder.width));
  sws_scale(&scaler, source->data, source->linesize, 0, size.height, frame->data, frame->linesize);
  return frame;
}

// Its 256 colours are fixed, and swscale dithers to them.
constexpr AVPixelFormat kGifFormat = AV_PIX_FMT_RGB8;

absl::Status WriteGif(AVFormatContext& file, const uint8_t* rgb, int64_t frames, FrameSize size,
                      FrameSize shown, double fps) {
  // GIF counts hundredths of a second, and browsers slow down anything below two.
  const int delay = static_cast<int>(std::clamp(std::round(100 / (fps > 0 ? fps : 25)), 2.0, 6e4));
  const Owned<AVCodecContext> encoder =
      NewEncoder(avcodec_find_encoder(AV_CODEC_ID_GIF), kGifFormat, shown, {delay, 100});
  VT_RETURN_IF_ERROR(Check(avcodec_open2(encoder.get(), nullptr, nullptr), "open a GIF encoder"));
  AddStream(file, *encoder);
  VT_RETURN_IF_ERROR(Check(avformat_write_header(&file, nullptr), "write a GIF"));
  const Owned<SwsContext> scaler(
      sws_getContext(size.width, size.height, AV_PIX_FMT_RGB24, shown.width, shown.height,
                     kGifFormat, SWS_AREA | SWS_FULL_CHR_H_INT, nullptr, nullptr, nullptr));
  if (scaler == nullptr) return Damaged("cannot scale frames for a GIF");
  for (int64_t i = 0; i < frames; ++i) {
    VT_ASSIGN_OR_RETURN(const Owned<AVFrame> frame,
                        Converted(rgb + i * size.bytes(), size, *scaler, *encoder));
    frame->pts = i;
    VT_RETURN_IF_ERROR(EncodeInto(file, *encoder, frame.get()));
  }
  VT_RETURN_IF_ERROR(EncodeInto(file, *encoder, nullptr));
  return Check(av_write_trailer(&file), "write a GIF");
}

class FfmpegWriter final : public Mp4Writer {
 public:
  explicit FfmpegWriter(FrameSize size) : size_(size) {}

  absl::Status Open(const std::filesystem::path& path, double fps) {
    av_log_set_level(AV_LOG_QUIET);  // x264 would print its statistics.
    VT_ASSIGN_OR_RETURN(encoder_, OpenVideoEncoder(size_, fps));
    AVFormatContext* file = nullptr;
    VT_RETURN_IF_ERROR(
        Check(avformat_alloc_output_context2(&file, nullptr, "mp4", nullptr), "write MP4"));
    file_.reset(file);
    AddStream(*file, *encoder_);
    scaler_.reset(sws_getContext(size_.width, size_.height, AV_PIX_FMT_RGB24, size_.width,
                                 size_.height, AV_PIX_FMT_YUV420P, SWS_BICUBIC, nullptr, nullptr,
                                 nullptr));
    VT_RETURN_IF_ERROR(
        Check(avio_open(&file->pb, ("file:" + path.string()).c_str(), AVIO_FLAG_WRITE),
              "create " + path.string()));
    return Check(avformat_write_header(file, nullptr), "write a video");
  }

  absl::Status Append(const uint8_t* rgb) override {
    VT_ASSIGN_OR_RETURN(const Owned<AVFrame> yuv, Converted(rgb, size_, *scaler_, *encoder_));
    yuv->pts = frames_++;
    return EncodeInto(*file_, *encoder_, yuv.get());
  }

  absl::Status Finish() override {
    VT_RETURN_IF_ERROR(EncodeInto(*file_, *encoder_, nullptr));
    return Check(av_write_trailer(file_.get()), "write a video");
  }

 private:
  FrameSize size_;
  Owned<AVCodecContext> encoder_;
  Owned<AVFormatContext> file_;
  Owned<SwsContext> scaler_;
  int64_t frames_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Mp4Writer>> Mp4Writer::Create(const std::filesystem::path& path,
                                                             FrameSize size, double fps) {
  auto writer = std::make_unique<FfmpegWriter>(size);
  VT_RETURN_IF_ERROR(writer->Open(path, fps));
  return writer;
}

absl::Status WriteMp4(const std::filesystem::path& path, const uint8_t* rgb, int64_t frames,
                      FrameSize size, double fps) {
  VT_ASSIGN_OR_RETURN(const auto writer, Mp4Writer::Create(path, size, fps));
  for (int64_t i = 0; i < frames; ++i) VT_RETURN_IF_ERROR(writer->Append(rgb + i * size.bytes()));
  return writer->Finish();
}

absl::StatusOr<std::string> EncodePng(const uint8_t* rgb, FrameSize size) {
  const Owned<AVCodecContext> encoder =
      NewEncoder(avcodec_find_encoder(AV_CODEC_ID_PNG), AV_PIX_FMT_RGB24, size, {1, 1});
  VT_RETURN_IF_ERROR(Check(avcodec_open2(encoder.get(), nullptr, nullptr), "open a PNG encoder"));
  VT_ASSIGN_OR_RETURN(const Owned<AVFrame> frame, RgbFrame(rgb, size));
  VT_RETURN_IF_ERROR(Check(avcodec_send_frame(encoder.get(), frame.get()), "encode a PNG"));
  const Owned<AVPacket> packet(av_packet_alloc());
  VT_RETURN_IF_ERROR(Check(avcodec_receive_packet(encoder.get(), packet.get()), "encode a PNG"));
  return std::string(packet->data, packet->data + packet->size);
}

absl::StatusOr<std::string> EncodeGif(const uint8_t* rgb, int64_t frames, FrameSize size,
                                      FrameSize shown, double fps) {
  av_log_set_level(AV_LOG_QUIET);
  AVFormatContext* opened = nullptr;
  VT_RETURN_IF_ERROR(
      Check(avformat_alloc_output_context2(&opened, nullptr, "gif", nullptr), "write a GIF"));
  const Owned<AVFormatContext> file(opened);
  VT_RETURN_IF_ERROR(Check(avio_open_dyn_buf(&file->pb), "write a GIF"));
  const absl::Cleanup close = [&] {
    uint8_t* buffer = nullptr;
    avio_close_dyn_buf(std::exchange(file->pb, nullptr), &buffer);
    av_free(buffer);
  };
  VT_RETURN_IF_ERROR(WriteGif(*file, rgb, frames, size, shown, fps));
  uint8_t* bytes = nullptr;
  const int count = avio_get_dyn_buf(file->pb, &bytes);
  return std::string(bytes, bytes + count);
}

}  // namespace vtrain::media
