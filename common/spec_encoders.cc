#include "common/spec_encoders.h"

#include "common/spec_fields.h"
#include "common/status.h"

namespace vtrain::spec {

absl::Status CheckFrozen(const v1::Model& model, std::string_view key, std::string_view name) {
  if (model.from().empty()) {
    return Invalid(key, ".", name, ".from: is required, since an encoder is not trained");
  }
  if (model.allow_missing().empty()) return absl::OkStatus();
  return Invalid(key, ".", name,
                 ".allow_missing: an encoder is not trained, so it needs every tensor");
}

absl::Status CheckEncoders(const v1::Encoders& encoders, std::string_view key) {
  if (encoders.has_image()) VT_RETURN_IF_ERROR(CheckFrozen(encoders.image(), key, "image"));
  if (encoders.has_autoencoder()) {
    VT_RETURN_IF_ERROR(CheckFrozen(encoders.autoencoder(), key, "autoencoder"));
  } else if (encoders.tile() > 0) {
    return Invalid(key, ".tile: has no effect without 'autoencoder'");
  }
  if (encoders.has_text()) return CheckFrozen(encoders.text(), key, "text");
  for (const char* name : {"tokenizer", "text_tokens", "default_caption"}) {
    if (!IsDefault(encoders, name))
      return Invalid(key, ".", name, ": has no effect without 'text'");
  }
  return absl::OkStatus();
}

}  // namespace vtrain::spec
