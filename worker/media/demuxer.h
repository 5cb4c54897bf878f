#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include <absl/status/statusor.h>

#include "common/rational.h"
#include "worker/media/ffmpeg.h"
#include "worker/media/input.h"

namespace vtrain::media {

// What finds a packet again.
struct PacketPlace {
  int64_t position = -1;  // In bytes, if known.
  int64_t timestamp = AV_NOPTS_VALUE;
  int32_t size = 0;

  static PacketPlace Of(const AVPacket& packet) {
    return {packet.pos, packet.pts == AV_NOPTS_VALUE ? packet.dts : packet.pts, packet.size};
  }
};

// The packets of an input's video stream. It reads nothing but that input.
class Demuxer {
 public:
  explicit Demuxer(Input input) : input_(std::move(input)) {}
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  // Opens the input, or starts over. The stream is then a new one.
  absl::Status Open();

  const Input& input() const { return input_; }
  AVStream& stream() const { return *stream_; }
  // Whether the format is one for pictures, though it may allow an animation.
  bool holds_pictures() const;
  // Whether it is a stream without an index, whose clock may start again anywhere.
  bool is_broadcast() const { return (file_->iformat->flags & AVFMT_TS_DISCONT) != 0; }
  // What the container says, or the codec if there is no container, or else 25.
  Rational StatedRate() const;

  // Null at the end. It lasts until the next call.
  absl::StatusOr<AVPacket*> Next();
  // As Next, straight after Open, but without reading bytes that the container's index describes.
  absl::StatusOr<AVPacket*> Skim();
  // Whether the data of the packets that Skim gives can be used.
  bool skim_has_bytes() const { return !is_mp4_; }
  // The packet with this number; Next continues after it. `places` has all the stream's packets.
  absl::StatusOr<AVPacket*> Seek(std::span<const PacketPlace> places, int number);

 private:
  static int ReadInput(void* self, uint8_t* to, int count);
  static int64_t SeekInput(void* self, int64_t offset, int whence);
  absl::Status OpenContainer();
  absl::Status ChooseStream();
  bool is_raw() const { return (file_->iformat->flags & AVFMT_NOTIMESTAMPS) != 0; }
  bool Jump(std::span<const PacketPlace> places, int number);

  Input input_;
  int64_t position_ = 0;
  PacketPlace unread_;  // What Skim leaves out.
  Owned<AVIOContext> io_;
  Owned<AVFormatContext> file_;
  AVStream* stream_ = nullptr;
  bool is_mp4_ = false;
  bool is_still_ = false;
  int packets_read_ = 0;  // Since Open.
  Owned<AVPacket> packet_{av_packet_alloc()};
};

}  // namespace vtrain::media
