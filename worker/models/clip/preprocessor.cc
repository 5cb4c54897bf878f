#include "worker/models/clip/preprocessor.h"

#include <algorithm>
#include <array>
#include <string>

#include "worker/models/config_reader.h"
#include "worker/models/foreign_keys.h"

namespace vtrain::models::clip {
namespace {

struct Size {
  int64_t height = 0, width = 0;
  bool is_shortest_edge = false;
};

// Older files give a bare number.
Size ReadSize(ConfigReader& reader, const std::string& key, bool number_is_shortest_edge) {
  nlohmann::json given = 224;
  reader.Read(key, given);
  const auto side = [&](const nlohmann::json& value) {
    int64_t pixels = 0;
    ConfigReader(nlohmann::json{{key, value}}).Read(key, pixels);
    return pixels;
  };
  if (!given.is_object()) return {side(given), side(given), number_is_shortest_edge};
  nlohmann::json sides = nlohmann::json::object();
  for (const auto& item : given.items()) {
    if (!item.value().is_null()) sides[item.key()] = item.value();
  }
  if (sides.size() == 1 && sides.contains("shortest_edge")) {
    return {side(sides["shortest_edge"]), side(sides["shortest_edge"]), true};
  }
  Require(sides.size() == 2 && sides.contains("height") && sides.contains("width"), key,
          "expected `shortest_edge`, or `height` and `width`, not " + given.dump());
  return {side(sides["height"]), side(sides["width"])};
}

}  // namespace

Preprocessor::Preprocessor(const nlohmann::json& preprocessor_config) {
  ConfigReader reader(WithoutForeignKeys(
      preprocessor_config, {"do_resize", "size", "default_to_square", "use_square_size", "resample",
                            "do_center_crop", "crop_size", "do_pad", "do_rescale", "rescale_factor",
                            "do_normalize", "image_mean", "image_std", "do_convert_rgb"}));
  ReadGeometry(reader);
  ReadValues(reader);
  reader.RefuseUnknownKeys();
}

void Preprocessor::ReadGeometry(ConfigReader& reader) {
  reader.ReadDerived("do_resize", true);
  reader.ReadDerived("do_pad", false);
  reader.ReadDerived("use_square_size", false);
  reader.ReadDerived("default_to_square", false);
  constexpr int kBilinear = 2, kBicubic = 3;  // Pillow's numbers.
  nlohmann::json filter = kBicubic;
  reader.Read("resample", filter);
  RequireChoice("resample", filter, {kBilinear, kBicubic});
  bicubic_ = filter == kBicubic;

  const Size resized = ReadSize(reader, "size", /*number_is_shortest_edge=*/true);
  const Size cropped = ReadSize(reader, "crop_size", /*number_is_shortest_edge=*/false);
  bool crops = true;
  reader.Read("do_center_crop", crops);
  const Size& last = crops ? cropped : resized;
  Require(!last.is_shortest_edge && last.height == last.width, crops ? "crop_size" : "size",
          "must give an equal `height` and `width`, since the image encoder takes squares");
  Require(last.height <= std::min(resized.height, resized.width), "crop_size",
          "must not be larger than `size`");
  height_ = resized.height;
  width_ = resized.width;
  keeps_shape_ = resized.is_shortest_edge;
  size_ = last.height;
}

void Preprocessor::ReadValues(ConfigReader& reader) {
  bool converts = true, rescales = true, normalizes = true;
  reader.Read("do_convert_rgb", converts);  // Either way, since frames are RGB already.
  reader.Read("do_rescale", rescales);
  reader.Read("rescale_factor", scale_);
  reader.Read("do_normalize", normalizes);
  reader.Read("image_mean", mean_);
  reader.Read("image_std", deviation_);
  if (!rescales) scale_ = 1;
  if (!normalizes) {
    mean_.assign(3, 0);
    deviation_.assign(3, 1);
  }
  Require(scale_ > 0, "rescale_factor", "must be above 0");
  Require(mean_.size() == 3, "image_mean", "needs three entries");
  Require(deviation_.size() == 3 && std::ranges::min(deviation_) > 0, "image_std",
          "needs three entries above 0");
}

at::Tensor Preprocessor::operator()(const at::Tensor& image) const {
  TORCH_CHECK(image.is_cpu() && image.scalar_type() == at::kByte && image.dim() == 3 &&
                  image.size(2) == 3 && image.numel() > 0,
              "expected a CPU image of bytes, [height, width, 3], not ", image.toString(),
              image.sizes());
  std::array<int64_t, 2> to{height_, width_};
  if (keeps_shape_) {
    const int64_t shorter = std::min(image.size(0), image.size(1));
    to = {height_ * image.size(0) / shorter, width_ * image.size(1) / shorter};
  }
  // On bytes, as in torchvision and Pillow: each of the two passes rounds and clamps.
  const at::Tensor planes = image.contiguous().unsqueeze(0).permute({0, 3, 1, 2});
  const at::Tensor resized = bicubic_
                                 ? at::_upsample_bicubic2d_aa(planes, to, /*align_corners=*/false)
                                 : at::_upsample_bilinear2d_aa(planes, to, /*align_corners=*/false);
  const at::Tensor cropped = resized.narrow(2, (to[0] - size_) / 2, size_)
                                 .narrow(3, (to[1] - size_) / 2, size_)
                                 .permute({0, 2, 3, 1});
  const at::TensorOptions floats = at::device(at::kCPU).dtype(at::kFloat);
  return ((cropped.to(at::kFloat) * scale_ - at::tensor(mean_, floats)) /
          at::tensor(deviation_, floats))
      .contiguous();
}

at::Tensor Normalised(const at::Tensor& picture) {
  std::vector<at::Tensor> colours = picture.unbind(-1);
  for (size_t i = 0; i < colours.size(); ++i) {
    colours[i] = (colours[i] - kPixelMean.at(i)) / kPixelDeviation.at(i);
  }
  return at::stack(colours, -1);
}

}  // namespace vtrain::models::clip
