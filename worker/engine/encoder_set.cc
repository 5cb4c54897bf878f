#include "worker/engine/encoder_set.h"

#include <algorithm>

#include <absl/log/log.h>
#include <c10/core/CachingDeviceAllocator.h>

#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::engine {

bool Applies(const Encoder& encoder, const data::Row& row) {
  if (encoder.reads == Encoder::Reads::kCaption) return true;
  return !row.media.path.empty() && (encoder.reads == Encoder::Reads::kFirstFrame || !row.prompt);
}

absl::Status EncoderSet::Load(const Encoder& encoder, const Cancelled& cancelled) {
  nn::Module* module = encoder.model.module;
  const std::vector<nn::NamedParameter> parameters = module->Parameters();
  const auto has_value = [](const auto& named) { return named.parameter->value.defined(); };
  if (parameters.empty() ? loaded_.contains(module) : std::ranges::all_of(parameters, has_value)) {
    return absl::OkStatus();
  }
  if (!resident_) Unload();
  loaded_[module] = encoder.model;
  module->SetTraining(false);
  return encoder.model.Load(device_, cancelled);
}

absl::Status EncoderSet::Encode(const Encoder& encoder, data::Row& row) {
  const at::NoGradGuard no_grad;
  EncoderInput input{.device = device_};
  input.remark = [&](const std::string& text) {
    if (!remarked_.insert(encoder.field).second) return;
    const std::string remark = absl::StrCat(row.name, ": ", text);
    if (listener_) return listener_(encoder, remark);
    LOG(WARNING) << Printable(remark);
  };
  if (encoder.reads == Encoder::Reads::kCaption) {
    input.caption = row.caption;
  } else {
    const bool whole = encoder.reads == Encoder::Reads::kClip;
    input.pixels = (whole ? row.pixels : row.pixels.narrow(0, 0, 1)).to(device_);
    input.frames = row.frames;
  }
  VT_ASSIGN_OR_RETURN(const at::Tensor field, About(row.name, encoder.encode(input)));
  row.fields[encoder.field] = field.cpu().contiguous();
  progress::Tick();
  return absl::OkStatus();
}

void EncoderSet::Unload() {
  if (loaded_.empty()) return;
  for (const auto& [module, model] : loaded_) model.Unload();
  loaded_.clear();
  // NCCL and cuDNN do not allocate through LibTorch, which would keep that memory.
  if (device_.is_cuda()) c10::getDeviceAllocator(device_.type())->emptyCache();
}

}  // namespace vtrain::engine
