// Between OpenCLIP's tensors and those of transformers' CLIPModel, which the encoders' Import
// takes. Either tower, or any part of one, may be absent. Unknown names stay as they are.
#pragma once

#include <map>
#include <string>

#include <ATen/ATen.h>

namespace vtrain::models::clip {

// Splits each layer's fused query, key and value. Throws std::invalid_argument, starting with the
// tensor, if it cannot.
std::map<std::string, at::Tensor> FromOpenClip(std::map<std::string, at::Tensor> tensors);

// The parameters of Text need `text_model.` in front, and those of Vision `vision_model.`.
std::map<std::string, at::Tensor> ToOpenClip(std::map<std::string, at::Tensor> tensors);

}  // namespace vtrain::models::clip
