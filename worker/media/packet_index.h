#pragma once

#include <vector>

#include <absl/status/statusor.h>

#include "worker/media/demuxer.h"
#include "worker/media/frame_times.h"

namespace vtrain::media {

// Which packet holds which frame. Packets are numbered as they are stored, frames as they are
// shown.
struct PacketIndex {
  static constexpr int kHidden = -1;

  std::vector<PacketPlace> places;
  std::vector<int> frame_of_packet;  // kHidden if a player shows none.
  std::vector<int> packet_of_frame;
  std::vector<int> key_packets;  // Rising, and not empty.
  FrameTimes times;
  int reordering = 0;        // The most frames that are stored before one and shown after it.
  bool whole_frames = true;  // False if a frame may need the packets after its own.
  // The order of frames is taken to be that of packets, which only a decoder can disprove.
  bool order_assumed = false;
};

// Goes through the packets of a demuxer that was just opened. They are decoded only if their
// timestamps do not tell the frames and their order. `reorders`: a decoder said that it does.
absl::StatusOr<PacketIndex> IndexPackets(Demuxer& demuxer, bool reorders);

}  // namespace vtrain::media
