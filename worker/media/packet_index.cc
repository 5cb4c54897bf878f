#include "worker/media/packet_index.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "common/status.h"
#include "worker/media/frame_decoder.h"

namespace vtrain::media {
namespace {

// Far beyond any real clock, and small enough that sums and differences cannot overflow.
constexpr int64_t kLatestTimestamp = int64_t{1} << 60;

struct Timing {
  int64_t start = AV_NOPTS_VALUE;
  int64_t length = 0;
  bool shown = false;
};

// Joins the pieces of a broadcast stream, or of files that were joined with `cat`, end to end.
class ClockMender {
 public:
  explicit ClockMender(AVRational tick) : longest_gap_(av_rescale_q(10, {1, 1}, tick)) {}

  int64_t Mend(int64_t start, const AVPacket& packet) {
    if (packet.dts != AV_NOPTS_VALUE) {
      const int64_t before = std::exchange(decoded_, packet.dts);
      if (before != AV_NOPTS_VALUE && (decoded_ < before || decoded_ - before > longest_gap_)) {
        shift_ = end_ - start;
      }
    }
    end_ = std::max(end_, start + shift_ + std::max<int64_t>(packet.duration, 1));
    return start + shift_;
  }

 private:
  int64_t longest_gap_;
  int64_t decoded_ = AV_NOPTS_VALUE, end_ = INT64_MIN, shift_ = 0;
};

// Whether the packet may give half a frame, or none.
bool IsIrregular(const AVStream& stream, const AVPacket& packet) {
  constexpr int kLargestUncodedFrame = 19;
  if (stream.codecpar->codec_id == AV_CODEC_ID_MPEG4) return packet.size <= kLargestUncodedFrame;
  const AVCodecParserContext* parser = av_stream_get_parser(&stream);
  return stream.codecpar->codec_id == AV_CODEC_ID_H264 && parser != nullptr &&
         (parser->picture_structure == AV_PICTURE_STRUCTURE_TOP_FIELD ||
          parser->picture_structure == AV_PICTURE_STRUCTURE_BOTTOM_FIELD);
}

bool IsShown(const Demuxer& demuxer, const AVPacket& packet) {
  constexpr int kVp8Shown = 0x10;
  if ((packet.flags & AV_PKT_FLAG_DISCARD) != 0) return false;  // By an edit list.
  return demuxer.stream().codecpar->codec_id != AV_CODEC_ID_VP8 || !demuxer.skim_has_bytes() ||
         (packet.data[0] & kVp8Shown) != 0;
}

class Indexer {
 public:
  Indexer(Demuxer& demuxer, bool reorders)
      : demuxer_(demuxer), reorders_(reorders || demuxer.stream().codecpar->video_delay > 0) {}

  absl::StatusOr<PacketIndex> Build() && {
    VT_RETURN_IF_ERROR(Skim());
    if (index_.places.empty()) return Damaged("it has no frames");
    if (index_.key_packets.empty()) return Damaged("it has no key frame to start from");
    if (!OrderByTimestamps()) VT_RETURN_IF_ERROR(OrderByDecoding());
    if (index_.packet_of_frame.empty()) return Damaged("it has no frames");
    index_.frame_of_packet.assign(index_.places.size(), PacketIndex::kHidden);
    for (int frame = 0; const int packet : index_.packet_of_frame) {
      index_.frame_of_packet[packet] = frame++;
    }
    index_.reordering = Reordering();
    index_.times = Times();
    return std::move(index_);
  }

 private:
  absl::Status Skim() {
    const AVStream& stream = demuxer_.stream();
    ClockMender clock(stream.time_base);
    for (;;) {
      VT_ASSIGN_OR_RETURN(const AVPacket* packet, demuxer_.Skim());
      if (packet == nullptr) return absl::OkStatus();
      // Each frame of an animated picture is painted over the ones before.
      const bool key = demuxer_.holds_pictures() ? index_.places.empty()
                                                 : (packet->flags & AV_PKT_FLAG_KEY) != 0;
      if (key) index_.key_packets.push_back(static_cast<int>(index_.places.size()));
      index_.places.push_back(PacketPlace::Of(*packet));
      Timing timing{.length = std::clamp<int64_t>(packet->duration, 0, kLatestTimestamp),
                    .shown = !index_.key_packets.empty() && IsShown(demuxer_, *packet)};
      const int64_t start = reorders_ ? packet->pts : index_.places.back().timestamp;
      if (start > -kLatestTimestamp && start < kLatestTimestamp) {
        timing.start = demuxer_.is_broadcast() ? clock.Mend(start, *packet) : start;
      }
      timings_.push_back(timing);
      if (IsIrregular(stream, *packet)) index_.whole_frames = false;
      if (packet->pts != AV_NOPTS_VALUE && packet->pts != packet->dts) tells_order_ = true;
    }
  }

  bool OrderByTimestamps() {
    if (timings_.size() == 1 && timings_[0].shown) {
      index_.packet_of_frame = {0};
      return true;
    }
    if (!index_.whole_frames || (reorders_ && !tells_order_)) return false;
    const int64_t first = timings_[index_.key_packets[0]].start;
    std::vector<int> order;
    for (int packet = 0; packet < std::ssize(timings_); ++packet) {
      if (!timings_[packet].shown) continue;
      if (timings_[packet].start == AV_NOPTS_VALUE) return false;
      // In a stream that was cut, what is shown before the first key frame lacks a reference.
      if (timings_[packet].start >= first) order.push_back(packet);
    }
    const auto start = [&](int packet) { return timings_[packet].start; };
    std::ranges::sort(order, {}, start);
    if (std::ranges::adjacent_find(order, {}, start) != order.end()) return false;
    index_.packet_of_frame = std::move(order);
    index_.order_assumed = !tells_order_;
    return true;
  }

  absl::Status OrderByDecoding() {
    index_.whole_frames = false;
    const int first = index_.key_packets[0];
    VT_ASSIGN_OR_RETURN(AVPacket * packet, demuxer_.Seek(index_.places, first));
    VT_ASSIGN_OR_RETURN(FrameDecoder decoder, FrameDecoder::Open(demuxer_.stream(), 0));
    const FrameDecoder::Sink note = [&](int number, AVFrame&) {
      if (std::exchange(timings_[number].shown, false)) index_.packet_of_frame.push_back(number);
      return absl::OkStatus();
    };
    // Damage is reported for the windows that it touches.
    for (int number = first; packet != nullptr && number < std::ssize(timings_); ++number) {
      decoder.Decode(*packet, number, /*wanted=*/true, note).IgnoreError();
      VT_ASSIGN_OR_RETURN(packet, demuxer_.Next());
    }
    decoder.Finish(note).IgnoreError();
    return absl::OkStatus();
  }

  int Reordering() const {
    constexpr int kFarthest = 32;
    const std::vector<int>& order = index_.packet_of_frame;
    int64_t most = 0;
    for (auto frame = order.begin(); frame != order.end(); ++frame) {
      const auto end = frame + std::min<int64_t>(kFarthest, order.end() - frame);
      most = std::max(most, std::count_if(frame, end, [&](int later) { return later < *frame; }));
    }
    return static_cast<int>(most);
  }

  FrameTimes Times() const {
    const AVStream& stream = demuxer_.stream();
    std::vector<int64_t> edges;
    edges.reserve(index_.packet_of_frame.size() + 1);
    for (const int packet : index_.packet_of_frame) edges.push_back(timings_[packet].start);
    std::ranges::sort(edges);
    const int64_t frames = std::ssize(edges);
    int64_t last = timings_[index_.packet_of_frame.back()].length;
    const bool timed =
        edges[0] != AV_NOPTS_VALUE && std::ranges::adjacent_find(edges) == edges.end();
    if (timed && last == 0 && frames > 1) last = edges[frames - 1] - edges[frames - 2];
    if (!timed || last == 0) return FrameTimes::Steady(frames, demuxer_.StatedRate());
    edges.push_back(edges.back() + last);
    return FrameTimes::FromTimestamps(
        std::move(edges), {stream.time_base.num, stream.time_base.den}, demuxer_.StatedRate());
  }

  Demuxer& demuxer_;
  bool reorders_;
  PacketIndex index_;
  std::vector<Timing> timings_;  // By packet.
  bool tells_order_ = false;     // False if a muxer copied decoding times as display times.
};

}  // namespace

absl::StatusOr<PacketIndex> IndexPackets(Demuxer& demuxer, bool reorders) {
  return Indexer(demuxer, reorders).Build();
}

}  // namespace vtrain::media
