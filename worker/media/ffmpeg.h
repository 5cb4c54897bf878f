// Ownership and errors for FFmpeg's C API.
#pragma once

#include <array>
#include <memory>
#include <string_view>

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/display.h>
#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>
#include <libswscale/swscale.h>
}

namespace vtrain::media {

struct Release {
  void operator()(AVCodecContext* codec) const { avcodec_free_context(&codec); }
  void operator()(AVFrame* frame) const { av_frame_free(&frame); }
  void operator()(AVPacket* packet) const { av_packet_free(&packet); }
  void operator()(AVIOContext* io) const {
    av_free(io->buffer);
    avio_context_free(&io);
  }
  void operator()(SwsContext* scaler) const { sws_freeContext(scaler); }
  void operator()(AVFormatContext* file) const {
    if (file->iformat != nullptr) return avformat_close_input(&file);
    avio_closep(&file->pb);
    avformat_free_context(file);
  }
};

template <typename T>
using Owned = std::unique_ptr<T, Release>;

// `result` is what an FFmpeg function returned; `action` completes "cannot ...".
inline absl::Status Check(int result, std::string_view action) {
  if (result >= 0) return absl::OkStatus();
  std::array<char, AV_ERROR_MAX_STRING_SIZE> reason{};
  av_strerror(result, reason.data(), reason.size());
  return absl::DataLossError(absl::StrCat("cannot ", action, ": ", reason.data()));
}

inline absl::Status AllocatePixels(AVFrame& frame, AVPixelFormat format, int height, int width) {
  av_frame_unref(&frame);
  frame.format = format;
  frame.height = height;
  frame.width = width;
  return Check(av_frame_get_buffer(&frame, 0), "allocate a frame");
}

}  // namespace vtrain::media
