#pragma once

#include <filesystem>
#include <memory>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "worker/media/video_writer.h"

namespace vtrain::reconstruct {

// An MP4 or a PNG, by its name. It appears whole or not at all, and replaces nothing. A process has
// one at a time, and ends without a trace of it on SIGINT, SIGTERM or SIGHUP.
class OutputFile {
 public:
  static absl::StatusOr<std::unique_ptr<OutputFile>> Create(const std::filesystem::path& path,
                                                            int64_t frames, double fps);
  OutputFile(const std::filesystem::path& path, double fps);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  // pixels: [H, W, 3] bytes on the CPU.
  absl::Status Append(const at::Tensor& pixels);
  absl::Status Commit();

 private:
  std::filesystem::path path_, partial_;
  double fps_;
  std::unique_ptr<media::Mp4Writer> video_;
};

}  // namespace vtrain::reconstruct
