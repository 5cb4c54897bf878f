// What a recipe wants in its batches. The engine decodes, encodes, caches and stacks it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "worker/engine/frozen_model.h"
#include "worker/media/frame_size.h"

namespace vtrain::engine {

// Of the sample, only what Encoder::reads names is set.
struct EncoderInput {
  at::Tensor pixels;   // uint8 [T, H, W, 3] on the device; T is 1 for kFirstFrame.
  int64_t frames = 0;  // Of the whole clip.
  std::string caption;
  at::Device device = at::kCPU;
  // Tells the user something about this sample. Of an encoder's remarks, a rank reports the first.
  std::function<void(const std::string&)> remark = [](const std::string& /*text*/) {};
};

// Turns a piece of one sample into a field of the batch. Samples are encoded one at a time, so that
// a result is the same in any batch, and from the cache.
struct Encoder {
  enum class Reads { kClip, kFirstFrame, kCaption };

  // A batch stacks its samples' tensors, padding their first axis with zeros to the longest.
  std::string field;
  Reads reads;
  // Encoders may share a module, which is then loaded once.
  FrozenModel model;
  // The files that the result depends on, downloaded if need be. Errors start with the key at
  // fault.
  std::function<absl::StatusOr<std::vector<std::filesystem::path>>(const Cancelled&)> files;
  // All else that it depends on, by a name that a user would recognise.
  std::map<std::string, std::string> settings;
  std::function<absl::StatusOr<at::Tensor>(const EncoderInput&)> encode;
  // Of a result for a clip of this size, or of the largest that there can be.
  std::function<std::vector<int64_t>(int64_t frames, media::FrameSize size)> shape;
};

// A manifest's column of numbers, or of lists of them, as the field of the same name.
struct Column {
  std::string name;
  at::ScalarType type;
  std::vector<int64_t> shape;  // Of one sample's value.
};

// A sample that is not in the dataset. Its caption is encoded, and its image, if it has one, as
// the first frame of a clip of this size.
struct Prompt {
  std::string caption;
  std::string image;
  int64_t frames = 0;
  media::FrameSize size;
};

struct Inputs {
  bool video = true;
  std::vector<Encoder> encoders;
  std::vector<Column> columns;
  std::vector<Prompt> prompts;
  std::string default_caption;
  std::string cache;  // A folder, if any.
  std::string key;    // Where the spec has `cache` and `default_caption`.
};

}  // namespace vtrain::engine
