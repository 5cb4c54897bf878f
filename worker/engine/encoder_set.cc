#include "worker/engine/encoder_set.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include <absl/log/log.h>
#include <c10/core/CachingDeviceAllocator.h>

#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::engine {
namespace {

// One call for each caption that differs.
absl::StatusOr<at::Tensor> EncodeFrameCaptions(const Encoder& encoder, const data::Row& row,
                                               EncoderInput& input) {
  std::map<std::string_view, at::Tensor> results;
  std::vector<at::Tensor> frames;
  for (const std::string& caption : row.frame_captions) {
    at::Tensor& result = results[caption];
    if (!result.defined()) {
      input.caption = caption;
      VT_ASSIGN_OR_RETURN(result, encoder.encode(input));
    }
    frames.push_back(result);
  }
  return at::stack(frames);
}

absl::StatusOr<at::Tensor> Run(const Encoder& encoder, const data::Row& row, EncoderInput& input) {
  using Reads = Encoder::Reads;
  if (encoder.reads == Reads::kFrameCaptions) return EncodeFrameCaptions(encoder, row, input);
  if (encoder.reads == Reads::kCaption) {
    input.caption = row.caption;
  } else if (encoder.reads == Reads::kViews) {
    for (const std::string& name : encoder.views) {
      const data::View& view = row.views.at(name);
      input.views.push_back(view.blank() ? at::Tensor() : view.pixels.to(input.device));
    }
    input.frames = WindowOf(encoder, row).frames;
  } else {
    const bool whole = encoder.reads == Reads::kClip;
    input.pixels = (whole ? row.pixels : row.pixels.narrow(0, 0, 1)).to(input.device);
    input.frames = row.frames;
  }
  return encoder.encode(input);
}

}  // namespace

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
  VT_ASSIGN_OR_RETURN(const at::Tensor field, About(row.name, Run(encoder, row, input)));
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
