#include "worker/media/video.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "common/status.h"
#include "worker/media/diagnosis.h"
#include "worker/media/frame_converter.h"
#include "worker/media/frame_decoder.h"
#include "worker/media/packet_index.h"

namespace vtrain::media {
namespace {

using FrameSink = std::function<absl::Status(int number, AVFrame& frame)>;

class Video final : public Footage {
 public:
  explicit Video(Input input) : demuxer_(std::move(input)) {}

  absl::Status Open() {
    VT_RETURN_IF_ERROR(demuxer_.Open());
    VT_ASSIGN_OR_RETURN(index_, IndexPackets(demuxer_, reorders_));
    image_ = demuxer_.holds_pictures() && index_.packet_of_frame.size() == 1;
    return absl::OkStatus();
  }

  // Decodes the first frame, since headers omit or misstate its size, orientation and colours.
  absl::StatusOr<Info> Probe() override {
    FrameSize size;
    bool hdr = false;
    VT_RETURN_IF_ERROR(ReadFirst([&](const AVFrame& frame, const View& view) {
      size = view.ShownSize();
      hdr = frame.color_trc == AVCOL_TRC_SMPTE2084 || frame.color_trc == AVCOL_TRC_ARIB_STD_B67;
      return absl::OkStatus();
    }));
    Info info = image_ ? Info{.frames = 1, .image = true} : index_.times.Describe();
    info.width = size.width;
    info.height = size.height;
    info.hdr = hdr;
    return info;
  }

  absl::Status Decode(const Window& window, uint8_t* rgb) override {
    Window counted = window;
    if (image_) counted.fps = {};
    VT_ASSIGN_OR_RETURN(const std::vector<int> frames, index_.times.Select(counted));
    FrameConverter converter(window);
    const size_t bytes = window.size.bytes();
    return Read(frames, [&](int number, AVFrame& frame) {
      const auto uses = std::ranges::equal_range(frames, number);
      uint8_t* const first = rgb + (uses.begin() - frames.begin()) * bytes;
      VT_RETURN_IF_ERROR(converter.Convert(frame, ViewOf(demuxer_.stream(), frame, image_), first));
      for (size_t i = 1; i < uses.size(); ++i) std::memcpy(first + i * bytes, first, bytes);
      return absl::OkStatus();
    });
  }

  absl::Status ReadFirst(const PictureSink& use) {
    absl::Status used;  // Its failure is not one of decoding, to be retried or explained.
    VT_RETURN_IF_ERROR(Read({0}, [&](int, AVFrame& frame) {
      used = use(frame, ViewOf(demuxer_.stream(), frame, image_));
      return absl::OkStatus();
    }));
    return used;
  }

  int64_t Rest() override {
    constexpr int64_t kBytesPerPacket = 160;  // In our index and in FFmpeg's, with the sound's.
    run_.reset();
    return demuxer_.input().memory_bytes() + kBytesPerPacket * std::ssize(index_.places);
  }

 private:
  // Decoding that began at a key frame and can go on.
  struct Run {
    FrameDecoder decoder;
    int key_packet;
    int next_packet;
    bool anchored;        // Whether the key frame has proved to be one.
    int last_frame = -1;  // The last that the decoder gave out.
  };

  // The frames that a call asks for, and the packets that hold them.
  struct Wanted {
    std::vector<int> frames;  // Rising.
    int first_packet = INT32_MAX;
    int last_packet = 0;
  };

  // Passes each of `frames`, which never fall, to `sink`; again, if an attempt has to be repeated.
  absl::Status Read(const std::vector<int>& frames, const FrameSink& sink) {
    const absl::Status status = ReadByIndex(frames, sink);
    if (!index_.order_assumed || !reorders_) return status;
    // A muxer copied decoding times as display times, so the frames' order has yet to be found.
    run_.reset();
    VT_RETURN_IF_ERROR(Open());
    if (frames.back() >= std::ssize(index_.packet_of_frame))
      return Damaged("frame ", frames.back(), " cannot be decoded");
    return ReadByIndex(frames, sink);
  }

  absl::Status ReadByIndex(std::vector<int> frames, const FrameSink& sink) {
    frames.erase(std::unique(frames.begin(), frames.end()), frames.end());
    Wanted wanted{std::move(frames)};
    for (const int frame : wanted.frames) {
      wanted.first_packet = std::min(wanted.first_packet, index_.packet_of_frame[frame]);
      wanted.last_packet = std::max(wanted.last_packet, index_.packet_of_frame[frame]);
    }
    const std::vector<int>& keys = index_.key_packets;
    auto key = std::ranges::upper_bound(keys, wanted.first_packet) - 1;
    // The frames that lead up to an open group's key frame need the group before.
    while (key != keys.begin() && index_.frame_of_packet[*key] > wanted.frames[0]) --key;
    if (run_ && run_->key_packet == *key && run_->next_packet <= wanted.first_packet &&
        Attempt(std::nullopt, wanted, sink).ok()) {
      return absl::OkStatus();
    }
    const absl::Status status = Attempt(*key, wanted, sink);
    if (!status.ok() && image_) return ExplainImageFailure(demuxer_.input(), status);
    if (status.ok() || key == keys.begin()) return status;
    // Containers mark frames as key frames from which decoding cannot start.
    if (Attempt(*--key, wanted, sink).ok()) return absl::OkStatus();
    return key != keys.begin() && Attempt(keys[0], wanted, sink).ok() ? absl::OkStatus() : status;
  }

  // Without `key_packet` it continues the run. A run that fails is dropped.
  absl::Status Attempt(std::optional<int> key_packet, const Wanted& wanted, const FrameSink& sink) {
    absl::StatusOr<AVPacket*> packet = key_packet ? StartRun(*key_packet) : demuxer_.Next();
    const absl::Status status = packet.ok() ? Advance(*packet, wanted, sink) : packet.status();
    if (!status.ok()) run_.reset();
    return status;
  }

  // A new decoder remembers nothing, which cannot be said of every flushed one.
  absl::StatusOr<AVPacket*> StartRun(int key_packet) {
    run_.reset();
    VT_ASSIGN_OR_RETURN(AVPacket* const packet, demuxer_.Seek(index_.places, key_packet));
    VT_ASSIGN_OR_RETURN(FrameDecoder decoder,
                        FrameDecoder::Open(demuxer_.stream(), index_.reordering));
    run_ = {std::move(decoder), key_packet, key_packet, key_packet == index_.key_packets[0]};
    return packet;
  }

  absl::Status Advance(AVPacket* packet, const Wanted& wanted, const FrameSink& sink) {
    auto awaited = wanted.frames.begin();
    absl::Status taken;
    const FrameDecoder::Sink take = [&](int packet_number, AVFrame& frame) {
      if (!taken.ok() || Leads(packet_number)) return taken;
      taken = Inspect(packet_number, frame);
      if (taken.ok() && awaited != wanted.frames.end() &&
          *awaited == index_.frame_of_packet[packet_number]) {
        taken = sink(*awaited++, frame);
      }
      return taken;
    };
    const int last =
        index_.whole_frames ? wanted.last_packet : static_cast<int>(index_.places.size()) - 1;
    for (;;) {
      const int number = run_->next_packet++;
      if (packet == nullptr || packet->size != index_.places[number].size) {
        return Damaged("it changed while it was being read");
      }
      const bool needed = !index_.whole_frames ||
                          std::ranges::binary_search(wanted.frames, index_.frame_of_packet[number]);
      const absl::Status decoded = run_->decoder.Decode(*packet, number, needed, take);
      reorders_ = reorders_ || run_->decoder.reorders();
      VT_RETURN_IF_ERROR(Leads(number) ? taken : decoded);
      if (number == last || awaited == wanted.frames.end()) break;
      VT_ASSIGN_OR_RETURN(packet, demuxer_.Next());
    }
    // A frame that is held back may be one that is wanted, or a damaged reference of one.
    if (awaited != wanted.frames.end() || index_.reordering > 0) {
      VT_RETURN_IF_ERROR(run_->decoder.Finish(take));
      run_.reset();
    }
    if (awaited == wanted.frames.end()) return absl::OkStatus();
    return Damaged("frame ", *awaited, " cannot be decoded");
  }

  // Whether the packet is shown before the run's key frame, so that it may lack a reference.
  bool Leads(int packet) const {
    return index_.frame_of_packet[packet] < index_.frame_of_packet[run_->key_packet];
  }

  absl::Status Inspect(int packet, const AVFrame& frame) {
    const int number = index_.frame_of_packet[packet];
    if (frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0) {
      return Damaged("frame ", std::max(number, 0), " is damaged");
    }
    if (!std::exchange(run_->anchored, true) &&
        (packet != run_->key_packet || frame.pict_type != AV_PICTURE_TYPE_I)) {
      return Damaged("the key frame before frame ", std::max(number, 0), " is damaged");
    }
    if (number != PacketIndex::kHidden && std::exchange(run_->last_frame, number) > number) {
      return Damaged("its timestamps contradict the order of its frames, at frame ", number);
    }
    return absl::OkStatus();
  }

  Demuxer demuxer_;
  PacketIndex index_;
  bool image_ = false;
  bool reorders_ = false;  // As a decoder has found.
  std::optional<Run> run_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Footage>> OpenVideo(Input input) {
  auto video = std::make_unique<Video>(std::move(input));
  VT_RETURN_IF_ERROR(video->Open());
  return video;
}

absl::Status ReadPicture(Input input, const PictureSink& use) {
  Video video(std::move(input));
  VT_RETURN_IF_ERROR(video.Open());
  return video.ReadFirst(use);
}

}  // namespace vtrain::media
