#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "common/file_descriptor.h"
#include "common/subprocess.h"
#include "worker/media/channel.h"
#include "worker/media/decoder_pool.h"

namespace vtrain::media {

// One decoder, as its pool sees it. Errors are DecoderPool's. Not thread-safe.
class DecoderProcess {
 public:
  // Waiting ends once the descriptor `cancelled` is readable.
  static absl::StatusOr<std::unique_ptr<DecoderProcess>> Start(
      const std::vector<std::string>& command, const DecoderOptions& options, int cancelled);

  DecoderProcess(DecoderOptions options, int cancelled);
  ~DecoderProcess();

  // For a request to decode, `rgb` takes the pixels and the result means nothing.
  absl::StatusOr<Info> Call(const Message& request, uint8_t* rgb);
  // Whether it can take another call without blaming that call's file for its own state.
  bool Fit();

 private:
  absl::Status Launch(const std::vector<std::string>& command);
  // The next message that needs no answer, within the deadline and the memory cap.
  absl::StatusOr<Message> Await(std::chrono::milliseconds deadline);
  absl::Status CheckMemory();
  absl::Status Died();
  bool EndsSoon();
  absl::Status ResizePixels(size_t bytes);
  absl::Status CopyPixels(uint8_t* rgb, size_t bytes);

  DecoderOptions options_;
  int cancelled_;
  FileDescriptor socket_, pixels_, memory_use_;
  size_t pixel_bytes_ = 0;
  int64_t memory_bytes_ = 0;
  bool in_call_ = false;  // Stays set after a call that was broken off.
  std::optional<Subprocess> process_;
};

// CheckAccess, with a message that does not name the file.
absl::Status MayRead(const std::string& path);

}  // namespace vtrain::media
