#pragma once

#include <map>

#include <ATen/ATen.h>
#include <absl/status/status.h>

#include "worker/data/row.h"
#include "worker/engine/inputs.h"

namespace vtrain::engine {

// Whether the row has what the encoder reads. A prompt may lack an image, and never has a clip.
bool Applies(const Encoder& encoder, const data::Row& row);

// Loads encoders' models when they are needed, and runs them. Only for the training thread.
class EncoderSet {
 public:
  explicit EncoderSet(at::Device device) : device_(device) {}
  EncoderSet(const EncoderSet&) = delete;
  EncoderSet& operator=(const EncoderSet&) = delete;
  ~EncoderSet() { Unload(); }

  at::Device device() const { return device_; }
  // Unless this is set, loading a model unloads the one before.
  void set_resident(bool resident) { resident_ = resident; }

  // Does nothing if the model has its values, whoever gave them.
  absl::Status Load(const Encoder& encoder, const Cancelled& cancelled);
  // Gives the row the field of a loaded encoder.
  absl::Status Encode(const Encoder& encoder, data::Row& row) const;
  // Of the models, only those that it has loaded itself.
  void Unload();

 private:
  at::Device device_;
  bool resident_ = false;
  std::map<nn::Module*, FrozenModel> loaded_;
};

}  // namespace vtrain::engine
