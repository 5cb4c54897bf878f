// What a DecoderPool and its decoders say to each other. Both ends are of the same build.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include <absl/status/status.h>

#include "worker/media/media.h"

namespace vtrain::media {

// How often a decoder reports that it has moved, and its pool looks at it.
inline constexpr std::chrono::milliseconds kHeartbeat{20};

struct Message {
  enum class Type : uint8_t {
    // To a decoder.
    kProbe,   // location
    kDecode,  // location, window
    kAccess,  // status: the answer to kMayRead
    // From a decoder.
    kReady,
    kMoved,
    kMayRead,  // location.path
    kDone,     // status, and a probe's info
  };
  Type type = Type::kReady;
  Location location;
  Window window;
  Info info;
  absl::Status status;
};

// `socket` is a SOCK_SEQPACKET one, so that threads can share it. False if the other end is gone.
bool Send(int socket, const Message& message);
// Empty if the other end is gone, or makes no sense.
std::optional<Message> Receive(int socket);

}  // namespace vtrain::media
