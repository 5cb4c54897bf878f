#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <ATen/ATen.h>
#include <nlohmann/json.hpp>

namespace vtrain::models {
class ConfigReader;
}  // namespace vtrain::models

namespace vtrain::models::clip {

// Of each colour in [0, 1], as CLIP was trained.
inline constexpr std::array kPixelMean{0.48145466, 0.4578275, 0.40821073};
inline constexpr std::array kPixelDeviation{0.26862954, 0.26130258, 0.27577711};

// [..., 3] in [0, 1] -> by those two, on any device.
at::Tensor Normalised(const at::Tensor& picture);

// transformers' CLIPImageProcessor, for settings that give every image the same square size.
class Preprocessor {
 public:
  // Errors are std::invalid_argument, starting with the key.
  explicit Preprocessor(const nlohmann::json& preprocessor_config);

  int64_t size() const { return size_; }

  // CPU uint8 [H, W, 3] -> CPU fp32 [1, size, size, 3]
  at::Tensor operator()(const at::Tensor& image) const;

 private:
  void ReadGeometry(ConfigReader& reader);
  void ReadValues(ConfigReader& reader);

  // The size before the crop. With `keeps_shape_`, both are the shorter side's.
  int64_t height_ = 0, width_ = 0;
  bool keeps_shape_ = true;
  bool bicubic_ = true;
  int64_t size_ = 0;
  double scale_ = 1.0 / 255;
  std::vector<double> mean_{kPixelMean.begin(), kPixelMean.end()};
  std::vector<double> deviation_{kPixelDeviation.begin(), kPixelDeviation.end()};
};

}  // namespace vtrain::models::clip
