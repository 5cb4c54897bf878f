// A job's model, encoders and tokeniser, and how many tokens they make of a picture.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "vtrain/v1/job_spec.pb.h"
#include "worker/recipes/encoders/latents.h"
#include "worker/recipes/shared/clip_sizes.h"
#include "worker/recipes/unified/chat.h"
#include "worker/recipes/unified/model_source.h"

namespace vtrain::recipes::unified {

// The views of a row, and the fields that are encoded from them. The vision tower has its own.
inline constexpr const char* kTarget = "target";
inline constexpr const char* kSource = "source";
inline constexpr const char* kFirstFrame = "first_frame";  // Only prompts have these two.
inline constexpr const char* kLastFrame = "last_frame";

class Networks {
 public:
  // Fills in the spec. Errors start with the key at fault.
  static absl::StatusOr<std::unique_ptr<Networks>> Create(v1::JobSpec& spec,
                                                          const v1::JobSpec* resumed);
  Networks(std::string tokenizer, std::unique_ptr<Latents> latents, ModelSource source);

  const ModelSource& source() const { return source_; }
  models::lance::Model& model() const { return source_.model(); }
  // Each is null if the job has none.
  Latents* latents() const { return latents_.get(); }
  VisionEncoder* vision() const { return source_.vision(); }
  std::vector<engine::Encoder> Encoders() const;

  // It may need a download, and must come before `chat`.
  absl::Status ReadTokenizer(const engine::Cancelled& cancelled);
  const ChatTemplate& chat() const { return *chat_; }
  // The tokens that can be predicted. A trial step does without the tokeniser, and has them all.
  int64_t vocabulary() const {
    return chat_ ? chat_->tokenizer().vocabulary_size() : model().config().vocab_size;
  }

  // What the sides and the length of a latent's view must be.
  SizeRule LatentRule() const;
  Grid LatentGrid(const media::Window& window) const;
  // The middle of the window, on the tower's grid.
  media::Window VisionWindow(media::Window window) const;
  Grid VisionGrid(const media::Window& vision_window) const;

  // [t, h, w, C] <-> [tokens, the cells of a patch, C]
  at::Tensor Patches(const at::Tensor& latent) const;
  at::Tensor FromPatches(const at::Tensor& patches, const Grid& grid) const;

 private:
  int64_t patch(int axis) const { return model().config().latent_patch_size.at(axis); }

  std::string tokenizer_;
  std::unique_ptr<Latents> latents_;
  ModelSource source_;
  std::unique_ptr<ChatTemplate> chat_;
};

}  // namespace vtrain::recipes::unified
