// Between diffusers' names for the transformer's layers and tensors and Wan's own, which ComfyUI
// and kohya's tools also use. A name that is already in the wanted spelling stays as it is.
#pragma once

#include <string>
#include <string_view>

namespace vtrain::models::wan {

std::string VendorTransformerName(std::string_view name);
std::string DiffusersTransformerName(std::string_view name);

}  // namespace vtrain::models::wan
