#include "worker/media/decoder_pool.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "common/status.h"
#include "worker/media/decoder_process.h"

namespace vtrain::media {
namespace {

bool NeedsTables(const Location& location) { return location.kind == Location::Kind::kTableCell; }

}  // namespace

class DecoderPool::Processes {
 public:
  explicit Processes(DecoderOptions options) : options_(std::move(options)) {}

  absl::StatusOr<Info> Call(const Message& request, uint8_t* rgb) {
    if (cancelled_) return absl::CancelledError("decoding was cancelled");
    VT_RETURN_IF_ERROR(MayRead(request.location.path));
    VT_ASSIGN_OR_RETURN(std::unique_ptr<DecoderProcess> process, Take(request.location));
    absl::StatusOr<Info> result = process->Call(request, rgb);
    if (process->Fit()) {
      const std::scoped_lock lock(mutex_);
      idle_.push_back({request.location, std::move(process)});
    }
    return result;
  }

  void Cancel() {
    cancelled_ = true;
    eventfd_write(cancel_event_.number(), 1);
  }

 private:
  struct Idle {
    Location last;
    std::unique_ptr<DecoderProcess> process;
  };

  absl::StatusOr<std::unique_ptr<DecoderProcess>> Take(const Location& location) {
    while (std::unique_ptr<DecoderProcess> process = TakeIdle(location)) {
      if (process->Fit()) return process;
    }
    if (cancel_event_.number() < 0) return absl::InternalError("too many open files to decode");
    std::vector<std::string> command{options_.programs / "vt-decoder"};
    if (NeedsTables(location)) command = {options_.programs / "vt-data", "decode"};
    return DecoderProcess::Start(command, options_, cancel_event_.number());
  }

  // Prefers one that has the file open.
  std::unique_ptr<DecoderProcess> TakeIdle(const Location& location) {
    const std::scoped_lock lock(mutex_);
    auto found = std::ranges::find(idle_, location, &Idle::last);
    if (found == idle_.end()) {
      found = std::ranges::find_if(
          idle_, [&](const Idle& idle) { return NeedsTables(idle.last) == NeedsTables(location); });
    }
    if (found == idle_.end()) return nullptr;
    std::unique_ptr<DecoderProcess> process = std::move(found->process);
    idle_.erase(found);
    return process;
  }

  const DecoderOptions options_;
  std::atomic<bool> cancelled_ = false;
  const FileDescriptor cancel_event_{eventfd(0, EFD_CLOEXEC), "an event"};
  std::mutex mutex_;
  std::vector<Idle> idle_;
};

DecoderPool::DecoderPool(DecoderOptions options)
    : processes_(std::make_unique<Processes>(std::move(options))) {}

DecoderPool::~DecoderPool() = default;

absl::StatusOr<Info> DecoderPool::Probe(const Location& location) {
  return processes_->Call({.type = Message::Type::kProbe, .location = location}, nullptr);
}

absl::Status DecoderPool::Decode(const Location& location, const Window& window, uint8_t* rgb) {
  const auto is_share = [](float share) { return share >= 0 && share <= 1; };
  if (window.first_frame < 0 || window.frames < 1 || window.stride < 1 || window.size.height < 1 ||
      window.size.width < 1 || window.fps.numerator < 0 || window.fps.denominator < 1 ||
      !is_share(window.crop_x) || !is_share(window.crop_y)) {
    return Invalid("a window needs a start and a rate of 0 or more, a length, a stride and a size ",
                   "of 1 or more, and crop shares from 0 to 1");
  }
  if (!is_share(window.zoom) || window.zoom == 0) {
    return Invalid("a window's zoom must be above 0, and at most 1");
  }
  return processes_->Call({Message::Type::kDecode, location, window}, rgb).status();
}

void DecoderPool::Cancel() { processes_->Cancel(); }

}  // namespace vtrain::media
