// Lays out sample clips for people to look at. clips: CPU uint8 [N, T, H, W, 3].
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

namespace vtrain::eval {

// Such clips from CPU uint8 [T, H, W, 3] of any sizes. Black fills the room that one leaves.
at::Tensor StackPadded(const std::vector<at::Tensor>& clips);

// One clip above another.
absl::Status WriteSampleVideo(const std::filesystem::path& path, const at::Tensor& clips,
                              double fps);

// A PNG with a row for each clip: its first, middle and last frame.
absl::StatusOr<std::string> SamplePicture(const at::Tensor& clips);

// The rest take generated videos, each CPU uint8 [T, H, W, 3], whose sizes may differ.

// As it is, but that an odd side gains a black line.
absl::Status WriteVideo(const std::filesystem::path& path, const at::Tensor& video, double fps);

// As SamplePicture.
absl::StatusOr<std::string> PictureOfVideos(const std::vector<at::Tensor>& videos);

// Its frames side by side: [H, T * W, 3].
at::Tensor Strip(const at::Tensor& video);
// picture: [H, W, 3].
absl::StatusOr<std::string> Png(const at::Tensor& picture);

// A small GIF.
absl::StatusOr<std::string> Animation(const at::Tensor& video, double fps);

}  // namespace vtrain::eval
