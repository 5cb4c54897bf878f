// Lays out sample clips for people to look at. clips: CPU uint8 [N, T, H, W, 3].
#pragma once

#include <filesystem>
#include <string>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

namespace vtrain::eval {

// One clip above another.
absl::Status WriteSampleVideo(const std::filesystem::path& path, const at::Tensor& clips,
                              double fps);

// A PNG with a row for each clip: its first, middle and last frame.
absl::StatusOr<std::string> SamplePicture(const at::Tensor& clips);

}  // namespace vtrain::eval
