#include "worker/media/decoder_server.h"

#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <thread>
#include <utility>

#include "common/progress.h"
#include "common/status.h"
#include "worker/media/channel.h"

namespace vtrain::media {
namespace {

constexpr int kSocket = STDIN_FILENO;

// Runs beside the decoding, so that even a decoder that hangs ends with its pool.
[[noreturn]] void ReportMovementUntilOrphaned() {
  for (int64_t reported = 0;;) {
    pollfd pool{.fd = kSocket, .events = POLLRDHUP};
    if (poll(&pool, 1, kHeartbeat.count()) > 0) _exit(0);
    const int64_t ticks = progress::ticks;
    if (std::exchange(reported, ticks) != ticks) Send(kSocket, {.type = Message::Type::kMoved});
  }
}

absl::Status AskToRead(const std::string& path) {
  Send(kSocket, {.type = Message::Type::kMayRead, .location = {.path = path}});
  const std::optional<Message> answer = Receive(kSocket);
  if (!answer) _exit(0);
  return answer->status;
}

// The file through which pixels reach the pool, which sizes it.
class SharedPixels {
 public:
  explicit SharedPixels(int file) : file_(file) {}

  absl::StatusOr<uint8_t*> Map(size_t bytes) {
    if (bytes > bytes_) {
      if (bytes_ > 0) munmap(pixels_, std::exchange(bytes_, 0));
      pixels_ = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
      if (pixels_ == MAP_FAILED) return absl::InternalError("a decoder has no room for a clip");
      bytes_ = bytes;
    }
    return static_cast<uint8_t*>(pixels_);
  }

 private:
  int file_;
  void* pixels_ = nullptr;
  size_t bytes_ = 0;
};

absl::Status Serve(const Message& request, MediaReader& reader, SharedPixels& pixels, Info& info) {
  if (request.type == Message::Type::kProbe) {
    VT_ASSIGN_OR_RETURN(info, reader.Probe(request.location));
    return absl::OkStatus();
  }
  VT_ASSIGN_OR_RETURN(uint8_t* const rgb, pixels.Map(request.window.bytes()));
  return reader.Decode(request.location, request.window, rgb);
}

}  // namespace

int ServeDecoder(CellReader read_cell) {
  // These ask a worker to save, for which it may still need clips.
  for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGUSR1}) std::signal(signal, SIG_IGN);
  // A stopped decoder must wake to see that its pool is gone.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  if (!Send(kSocket, {.type = Message::Type::kReady})) {
    std::fputs("A decoder is started by vtrain's other programs, not by hand.\n", stderr);
    return 2;
  }
  SharedPixels pixels(dup(STDOUT_FILENO));
  dup2(STDERR_FILENO, STDOUT_FILENO);  // What a library prints must not land among the pixels.
  // Otherwise each clip faults its frames in anew.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  std::thread(ReportMovementUntilOrphaned).detach();

  MediaReader reader(AskToRead, std::move(read_cell));
  while (const std::optional<Message> request = Receive(kSocket)) {
    Message reply{.type = Message::Type::kDone};
    reply.status = Serve(*request, reader, pixels, reply.info);
    Send(kSocket, reply);
  }
  return 0;
}

}  // namespace vtrain::media
