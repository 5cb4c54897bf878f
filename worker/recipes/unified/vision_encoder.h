#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "common/file_system.h"
#include "vtrain/v1/model.pb.h"
#include "worker/engine/inputs.h"
#include "worker/models/qwen_vision/tower.h"

namespace vtrain::recipes::unified {

// Qwen2.5-VL's tower, from the view `vision` to the field `vision`: [t, h, w, width] merged tokens.
class VisionEncoder {
 public:
  static constexpr const char* kName = "vision";

  // Fills in the spec, which the job has under `key`.
  static absl::StatusOr<std::unique_ptr<VisionEncoder>> Create(v1::Model& spec,
                                                               const v1::Model* resumed,
                                                               const std::string& key,
                                                               at::ScalarType type);
  VisionEncoder(v1::Model spec, std::string key, at::ScalarType type,
                models::qwen_vision::Config config);

  const models::qwen_vision::Config& config() const { return tower_.config(); }
  int64_t width() const { return config().out_hidden_size; }
  // The view's sides must be multiples of this.
  int64_t grid() const { return config().grid(); }
  // Of its field.
  std::vector<int64_t> Shape(int64_t frames, media::FrameSize size) const;

  engine::Encoder Encoder();
  // Unless that needs a download.
  absl::Status CheckWeights();
  // `config.json` and `vit.safetensors`, as Lance's `vit_path` holds them.
  absl::Status Write(FileSystem& files, const std::filesystem::path& folder);

 private:
  absl::StatusOr<engine::NamedTensors> Read(const engine::Cancelled& cancelled);

  v1::Model spec_;
  std::string key_;
  at::ScalarType type_;
  models::qwen_vision::Tower tower_;
};

}  // namespace vtrain::recipes::unified
