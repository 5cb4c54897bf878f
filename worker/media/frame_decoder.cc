#include "worker/media/frame_decoder.h"

#include <algorithm>

#include "common/progress.h"
#include "common/status.h"

namespace vtrain::media {
namespace {

const AVCodec* FindDecoder(const AVStream& stream) {
  const AVCodecID id = stream.codecpar->codec_id;
  // FFmpeg's own VP8 and VP9 decoders leave out WebM's transparency.
  const AVDictionaryEntry* alpha = av_dict_get(stream.metadata, "alpha_mode", nullptr, 0);
  if (alpha != nullptr && alpha->value[0] == '1' &&
      (id == AV_CODEC_ID_VP8 || id == AV_CODEC_ID_VP9)) {
    const char* name = id == AV_CODEC_ID_VP8 ? "libvpx" : "libvpx-vp9";
    if (const AVCodec* libvpx = avcodec_find_decoder_by_name(name)) return libvpx;
  }
  return avcodec_find_decoder(id);
}

}  // namespace

absl::StatusOr<FrameDecoder> FrameDecoder::Open(const AVStream& stream, int reordering) {
  constexpr int kMostH264Reordering = 16;
  const AVCodec* kind = FindDecoder(stream);
  if (kind == nullptr) {
    return Damaged("no decoder for its codec, ", avcodec_get_name(stream.codecpar->codec_id));
  }
  FrameDecoder decoder;
  decoder.codec_.reset(avcodec_alloc_context3(kind));
  AVCodecContext& codec = *decoder.codec_;
  VT_RETURN_IF_ERROR(Check(avcodec_parameters_to_context(&codec, stream.codecpar), "decode it"));
  codec.thread_count = 1;  // The loader decodes several clips at once instead.
  // These hide damage without marking the frame.
  if (kind->id == AV_CODEC_ID_MJPEG || kind->id == AV_CODEC_ID_HEVC) {
    codec.err_recognition |= AV_EF_EXPLODE;
  }
  // Left to find this out, the decoder drops a frame.
  if (kind->id == AV_CODEC_ID_H264) {
    codec.has_b_frames = std::max(codec.has_b_frames, std::min(reordering, kMostH264Reordering));
  }
  VT_RETURN_IF_ERROR(Check(avcodec_open2(&codec, kind, nullptr), "open its decoder"));
  return decoder;
}

absl::Status FrameDecoder::Decode(AVPacket& packet, int number, bool wanted, const Sink& sink) {
  // Not HEVC, whose "non-reference" frames may serve frames of a higher temporal layer.
  const bool can_skip =
      codec_->codec_id == AV_CODEC_ID_H264 || codec_->codec_id == AV_CODEC_ID_MPEG2VIDEO;
  codec_->skip_frame = can_skip && !wanted ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
  packet.pts = number;
  packet.dts = AV_NOPTS_VALUE;
  packet.flags &= ~AV_PKT_FLAG_DISCARD;  // Damage to a hidden frame spreads to shown ones.
  return Send(&packet, sink);
}

absl::Status FrameDecoder::Finish(const Sink& sink) { return Send(nullptr, sink); }

absl::Status FrameDecoder::Send(const AVPacket* packet, const Sink& sink) {
  VT_RETURN_IF_ERROR(Check(avcodec_send_packet(codec_.get(), packet), "decode it"));
  for (;;) {
    const int received = avcodec_receive_frame(codec_.get(), frame_.get());
    if (received == AVERROR(EAGAIN) || received == AVERROR_EOF) return absl::OkStatus();
    VT_RETURN_IF_ERROR(Check(received, "decode it"));
    progress::Tick();
    if (frame_->pts >= 0) VT_RETURN_IF_ERROR(sink(static_cast<int>(frame_->pts), *frame_));
  }
}

}  // namespace vtrain::media
