#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>

#include <absl/status/statusor.h>

#include "worker/media/media.h"

namespace vtrain::media {

struct DecoderOptions {
  // Holds vt-decoder, and vt-data, whose `decode` command also reads the cells of tables.
  std::filesystem::path programs;
  std::chrono::milliseconds deadline = std::chrono::seconds(60);  // For any one packet or frame.
  int64_t memory_bytes = int64_t{4} << 30;                        // For each process.
};

// Decodes in other processes, so that no file can hang, crash or swell this one. Each call that is
// under way has a process to itself; processes are started on demand and used again.
//
// Errors say what is wrong with the file, but do not name it. DATA_LOSS, NOT_FOUND and
// PERMISSION_DENIED are about the file or this window of it. ABORTED means that the file hung,
// crashed or exhausted its decoder. INTERNAL means that no decoder can be started. Thread-safe.
class DecoderPool {
 public:
  explicit DecoderPool(DecoderOptions options);
  ~DecoderPool();

  // Counts frames from the file's packets, because the count in a header is often wrong.
  absl::StatusOr<Info> Probe(const Location& location);
  // rgb: [frames, height, width, 3].
  absl::Status Decode(const Location& location, const Window& window, uint8_t* rgb);
  // Calls that are under way, and all later ones, return CANCELLED at once.
  void Cancel();

 private:
  class Processes;
  std::unique_ptr<Processes> processes_;
};

}  // namespace vtrain::media
