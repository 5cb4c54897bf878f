// What a recipe wants in its batches. The engine decodes, encodes, caches and stacks it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ATen/ATen.h>
#include <absl/status/statusor.h>

#include "worker/data/row.h"
#include "worker/dataset/plan/planner.h"
#include "worker/engine/frozen_model.h"
#include "worker/media/frame_size.h"

namespace vtrain::engine {

// Of the sample, only what Encoder::reads names is set.
struct EncoderInput {
  at::Tensor pixels;   // uint8 [T, H, W, 3] on the device; T is 1 for kFirstFrame.
  int64_t frames = 0;  // Of the whole clip, or of the first view.
  std::string caption;
  at::Device device = at::kCPU;
  // Tells the user something about this sample. Of an encoder's remarks, a rank reports the first.
  std::function<void(const std::string&)> remark = [](const std::string& /*text*/) {};
  // As `pixels`, in the order of Encoder::views. A blank one is undefined.
  std::vector<at::Tensor> views;
};

// Turns a piece of one sample into a field of the batch. Samples are encoded one at a time, so that
// a result is the same in any batch, and from the cache.
struct Encoder {
  enum class Reads {
    kClip,
    kFirstFrame,
    kCaption,
    kFrameCaptions,  // Each frame's, one at a time. Their results are stacked.
    kViews,          // A row that lacks one of `views` does not get the field.
  };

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
  // Of what `encode` gives for a clip, or a first view, of this size, or of the largest that there
  // can be.
  std::function<std::vector<int64_t>(int64_t frames, media::FrameSize size)> shape;
  std::vector<std::string> views;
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
  std::vector<std::string> frame_captions;  // Left out, each frame has `caption`.
  // Gives its row views, if it has any. `probe` tells what a file or a folder of frames holds.
  using Probe = std::function<absl::StatusOr<dataset::Track>(const std::string& path)>;
  std::function<absl::Status(const Probe& probe, data::Row& row)> complete;
};

// Where a row comes from.
struct RowOrigin {
  const dataset::Sample& sample;
  const dataset::Item& item;
  const dataset::Clip& clip;
  // Stands for the seed and the clip's place in its step. A clip that is evaluated has none.
  std::optional<RandomKey> key;
};

struct Inputs {
  bool video = true;
  std::vector<Encoder> encoders;
  std::vector<Column> columns;
  std::vector<Prompt> prompts;
  std::string default_caption;
  std::string cache;  // A folder, if any.
  std::string key;    // Where the spec has `cache` and `default_caption`.

  // Gives a row its views. Thread-safe.
  std::function<void(const RowOrigin&, data::Row&)> complete;
  // The views whose pixels a batch holds, as fields of their names: uint8 [B, T, H, W, 3]. A blank
  // one is black.
  std::vector<std::string> pixels;
  // Those that it also holds in evaluation, and for prompts. "video" is the clip.
  std::vector<std::string> evaluation_pixels;

  // With these two, micro-batches are packs. `collate` makes one on the CPU from rows that have all
  // their fields, or from none for a rank that only keeps in step.
  dataset::CountTokens count_tokens;
  std::function<data::Batch(std::span<const data::Row>)> collate;
  // A pack of made-up samples that needs as much memory as any.
  std::function<data::Batch()> fullest_pack;
  // If set, it is called before any of these, for what may need a download.
  std::function<absl::Status(const Cancelled&)> prepare;
};

}  // namespace vtrain::engine
