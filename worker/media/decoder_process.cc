#include "worker/media/decoder_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <sstream>
#include <thread>
#include <utility>

#include <absl/strings/strip.h>

#include "common/path_roots.h"
#include "common/progress.h"
#include "common/status.h"

namespace vtrain::media {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// A call that keeps moving may take this many deadlines.
constexpr int kDeadlinesPerCall = 30;
// Libraries can be slow to load from a network disk, whatever the deadline for files is.
constexpr std::chrono::seconds kTimeToStart{120};
// An idle decoder holds on to no more shared memory than this.
constexpr size_t kKeptPixelBytes = 64 << 20;

absl::Status SystemError(std::string_view action) {
  return absl::InternalError(absl::StrCat("cannot ", action, ": ", std::strerror(errno)));
}

template <typename... Pieces>
absl::Status Aborted(const Pieces&... pieces) {
  return absl::AbortedError(absl::StrCat("its decoder ", pieces...));
}

}  // namespace

absl::Status MayRead(const std::string& path) {
  const absl::Status access = CheckAccess(path, Access::kRead);
  if (access.ok()) return access;
  return {access.code(), absl::StrCat("it", absl::StripPrefix(access.message(), path))};
}

absl::StatusOr<std::unique_ptr<DecoderProcess>> DecoderProcess::Start(
    const std::vector<std::string>& command, const DecoderOptions& options, int cancelled) {
  absl::Status launched;
  // A signal that asks the whole job to save kills a decoder that is still loading.
  for (int attempt = 0; attempt < 3; ++attempt) {
    auto decoder = std::make_unique<DecoderProcess>(options, cancelled);
    launched = decoder->Launch(command);
    if (launched.ok()) return decoder;
    if (absl::IsCancelled(launched)) return launched;
  }
  if (!absl::IsAborted(launched)) return absl::InternalError(launched.message());
  return absl::InternalError(absl::StrCat("cannot start ", command[0], ": it",
                                          absl::StripPrefix(launched.message(), "its decoder")));
}

DecoderProcess::DecoderProcess(DecoderOptions options, int cancelled)
    : options_(std::move(options)), cancelled_(cancelled) {}

DecoderProcess::~DecoderProcess() {
  if (!process_) return;
  process_->Signal(SIGKILL);
  // A process that waits for a dead disk may outlast even SIGKILL, and must not hold us.
  if (!EndsSoon()) std::thread([stuck = std::move(*process_)]() mutable { stuck.Wait(); }).detach();
}

bool DecoderProcess::EndsSoon() {
  for (int waited = 0; waited < 2000 && !process_->Poll(); ++waited) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return process_->Poll().has_value();
}

absl::Status DecoderProcess::Launch(const std::vector<std::string>& command) {
  VT_ASSIGN_OR_RETURN(pixels_, FileDescriptor::Anonymous());
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return SystemError("make a socket for a decoder");
  }
  socket_ = FileDescriptor(ends[0], "a decoder's socket");
  {
    const FileDescriptor theirs(ends[1], "a decoder's socket");
    VT_ASSIGN_OR_RETURN(
        Subprocess started,
        Subprocess::Start({.arguments = command, .input = ends[1], .output = pixels_.number()}));
    process_.emplace(std::move(started));
  }
  // Not FileDescriptor::Open, which is for a job's own files.
  const std::string statm = absl::StrCat("/proc/", process_->pid(), "/statm");
  const int memory_use = open(statm.c_str(), O_RDONLY | O_CLOEXEC);
  if (memory_use < 0) return SystemError("open " + statm);
  memory_use_ = FileDescriptor(memory_use, statm);
  return Await(kTimeToStart).status();
}

absl::StatusOr<Info> DecoderProcess::Call(const Message& request, uint8_t* rgb) {
  const size_t bytes = request.type == Message::Type::kDecode ? request.window.bytes() : 0;
  if (bytes > pixel_bytes_) VT_RETURN_IF_ERROR(ResizePixels(bytes));
  in_call_ = true;
  if (!Send(socket_.number(), request)) return Died();
  VT_ASSIGN_OR_RETURN(const Message reply, Await(options_.deadline));
  in_call_ = false;
  progress::Tick();
  if (reply.status.ok()) VT_RETURN_IF_ERROR(CopyPixels(rgb, bytes));
  if (pixel_bytes_ > kKeptPixelBytes) VT_RETURN_IF_ERROR(ResizePixels(0));
  VT_RETURN_IF_ERROR(reply.status);
  return reply.info;
}

bool DecoderProcess::Fit() {
  return !in_call_ && memory_bytes_ <= options_.memory_bytes / 2 && !process_->Poll();
}

absl::StatusOr<Message> DecoderProcess::Await(std::chrono::milliseconds deadline) {
  Clock::duration total{}, still{};
  for (Clock::time_point before = Clock::now();;) {
    std::array<pollfd, 2> events{{{socket_.number(), POLLIN, 0}, {cancelled_, POLLIN, 0}}};
    poll(events.data(), events.size(), kHeartbeat.count());
    if (events[1].revents != 0) return absl::CancelledError("decoding was cancelled");
    // Time for which the whole job was suspended is not the file's fault.
    const Clock::time_point now = Clock::now();
    const auto passed = std::min<Clock::duration>(now - std::exchange(before, now), 2 * kHeartbeat);
    total += passed;
    still += passed;
    VT_RETURN_IF_ERROR(CheckMemory());
    if (events[0].revents != 0) {
      std::optional<Message> message = Receive(socket_.number());
      if (!message) return Died();
      if (message->type == Message::Type::kMayRead) {
        Send(socket_.number(),
             {.type = Message::Type::kAccess, .status = MayRead(message->location.path)});
      } else if (message->type != Message::Type::kMoved) {
        return *std::move(message);
      }
      still = {};
      progress::Tick();
    }
    if (still > deadline) {
      return Aborted("hung: it made no progress for ", Seconds(deadline).count(), " s");
    }
    if (total > kDeadlinesPerCall * deadline) {
      return Aborted("did not finish in ", Seconds(kDeadlinesPerCall * deadline).count(), " s");
    }
  }
}

// Measured rather than set as a limit, at which FFmpeg would call a good file damaged.
absl::Status DecoderProcess::CheckMemory() {
  int64_t mapped = 0, resident = 0, shared = 0;  // Shared are the libraries and the clip.
  std::istringstream(memory_use_.ReadAt(0, 128).value_or("")) >> mapped >> resident >> shared;
  memory_bytes_ = (resident - shared) * getpagesize();
  if (memory_bytes_ <= options_.memory_bytes) return absl::OkStatus();
  return Aborted("needed more than ", options_.memory_bytes >> 20, " MiB of memory");
}

absl::Status DecoderProcess::Died() {
  return EndsSoon() ? Aborted("crashed: it ", process_->Poll()->Describe())
                    : Aborted("stopped answering");
}

absl::Status DecoderProcess::ResizePixels(size_t bytes) {
  if (ftruncate(pixels_.number(), static_cast<off_t>(bytes)) != 0) {
    return SystemError("make room for a clip");
  }
  pixel_bytes_ = bytes;
  return absl::OkStatus();
}

absl::Status DecoderProcess::CopyPixels(uint8_t* rgb, size_t bytes) {
  for (size_t copied = 0; copied < bytes;) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        pread(pixels_.number(), rgb + copied, bytes - copied, static_cast<off_t>(copied)));
    if (got <= 0) return SystemError("read a decoder's pixels");
    copied += got;
  }
  return absl::OkStatus();
}

}  // namespace vtrain::media
