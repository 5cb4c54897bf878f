#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <utility>

#include <ATen/ATen.h>
#include <absl/status/status.h>

#include "worker/data/row.h"
#include "worker/engine/encoder_reads.h"
#include "worker/engine/inputs.h"

namespace vtrain::engine {

// Loads encoders' models when they are needed, and runs them. Only for the training thread.
class EncoderSet {
 public:
  using Listener = std::function<void(const Encoder&, const std::string& remark)>;

  explicit EncoderSet(at::Device device) : device_(device) {}
  EncoderSet(const EncoderSet&) = delete;
  EncoderSet& operator=(const EncoderSet&) = delete;
  ~EncoderSet() { Unload(); }

  at::Device device() const { return device_; }
  // Unless this is set, loading a model unloads the one before.
  void set_resident(bool resident) { resident_ = resident; }
  // It gets each encoder's first remark, which otherwise goes to the log.
  void set_listener(Listener listener) { listener_ = std::move(listener); }

  // Does nothing if the model has its values, whoever gave them.
  absl::Status Load(const Encoder& encoder, const Cancelled& cancelled);
  // Gives the row the field of a loaded encoder.
  absl::Status Encode(const Encoder& encoder, data::Row& row);
  // Of the models, only those that it has loaded itself.
  void Unload();

 private:
  at::Device device_;
  bool resident_ = false;
  std::map<nn::Module*, FrozenModel> loaded_;
  Listener listener_;
  std::set<std::string> remarked_;  // The encoders' fields.
};

}  // namespace vtrain::engine
