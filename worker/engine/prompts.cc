#include "worker/engine/prompts.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <absl/log/log.h>

#include "common/path_roots.h"
#include "common/status.h"
#include "common/text.h"
#include "worker/data/clip_reader.h"
#include "worker/data/views.h"
#include "worker/engine/assembly.h"
#include "worker/engine/caught.h"
#include "worker/engine/encoder_set.h"
#include "worker/engine/input_cache.h"

namespace vtrain::engine {
namespace {

absl::StatusOr<dataset::Track> Probe(const std::string& path, media::DecoderPool& decoders) {
  using Kind = media::Location::Kind;
  VT_RETURN_IF_ERROR(CheckAccess(path, Access::kRead));
  dataset::Track track{
      .media = {.kind = IsFolder(path) ? Kind::kFrameFolder : Kind::kFile, .path = path}};
  VT_ASSIGN_OR_RETURN(track.info, About(path, decoders.Probe(track.media)));
  return track;
}

// Gives the prompt's row its views, and asks for the pixels that its batch holds.
absl::Status Complete(const Inputs& inputs, const Prompt& prompt, data::Row& row,
                      media::DecoderPool& decoders) {
  if (prompt.complete) {
    VT_RETURN_IF_ERROR(
        prompt.complete([&](const std::string& path) { return Probe(path, decoders); }, row));
  }
  AskForPixelFields(inputs, Purpose::kEvaluation, row);
  return absl::OkStatus();
}

absl::StatusOr<data::Batch> BatchOf(const Inputs& inputs, data::Row& row,
                                    media::DecoderPool& decoders, at::Device device) {
  VT_RETURN_IF_ERROR(Decode(row, decoders));
  VT_ASSIGN_OR_RETURN(data::Batch batch, Assemble(inputs, Purpose::kEvaluation, {&row, 1}));
  return data::ToDevice(std::move(batch), device);
}

}  // namespace

data::Row RowOf(const Prompt& prompt) {
  constexpr size_t kShown = 60;
  std::vector<std::string> captions = prompt.frame_captions;
  if (captions.empty()) captions.assign(std::max<int64_t>(prompt.frames, 1), prompt.caption);
  const std::string& text = prompt.caption.empty() ? captions.front() : prompt.caption;
  return {.name = absl::StrCat("the prompt '", Printable(text.substr(0, kShown)), "'"),
          .prompt = true,
          .media = {.path = prompt.image},
          .window = {.size = prompt.size},
          .frames = prompt.frames,
          .caption = prompt.caption,
          .frame_captions = captions};
}

absl::Status Decode(data::Row& row, media::DecoderPool& decoders) {
  if (row.needs_pixels && !row.pixels.defined()) {
    const at::Tensor pixels = data::NewClips(1, row.window)[0];
    VT_RETURN_IF_ERROR(About(row.media.path, decoders.Decode(row.media, row.window,
                                                             pixels.mutable_data_ptr<uint8_t>())));
    row.pixels = pixels;
  }
  return data::DecodeViews(row, decoders);
}

absl::StatusOr<std::vector<absl::StatusOr<data::Batch>>> EncodePrompts(const Inputs& inputs,
                                                                       EncoderSet& encoders,
                                                                       InputCache* cache,
                                                                       media::DecoderPool& decoders,
                                                                       const Cancelled& cancelled) {
  std::vector<data::Row> rows;
  std::vector<absl::Status> outcomes;
  for (const Prompt& prompt : inputs.prompts) {
    data::Row& row = rows.emplace_back(RowOf(prompt));
    outcomes.push_back(Caught([&] { return Complete(inputs, prompt, row, decoders); }));
    if (outcomes.back().ok() && cache != nullptr) cache->Recall(row);
  }
  for (const Encoder& encoder : inputs.encoders) {
    for (size_t i = 0; i < rows.size(); ++i) {
      data::Row& row = rows[i];
      if (!outcomes[i].ok() || !Lacks(row, encoder)) continue;
      AskForPixels(encoder, row);
      outcomes[i] = Caught([&] { return Decode(row, decoders); });
      if (!outcomes[i].ok()) continue;
      VT_RETURN_IF_ERROR(encoders.Load(encoder, cancelled));
      outcomes[i] = Caught([&] { return encoders.Encode(encoder, row); });
      // A later attempt only encodes it again.
      if (outcomes[i].ok() && cache != nullptr) cache->Keep(encoder, row).IgnoreError();
    }
  }
  std::vector<absl::StatusOr<data::Batch>> batches;
  batches.reserve(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    batches.push_back(Caught([&]() -> absl::StatusOr<data::Batch> {
      VT_RETURN_IF_ERROR(outcomes[i]);
      return BatchOf(inputs, rows[i], decoders, encoders.device());
    }));
  }
  return batches;
}

absl::StatusOr<std::vector<absl::StatusOr<data::Batch>>> EncodePrompts(
    const Inputs& inputs, at::Device device, const std::filesystem::path& programs,
    const Cancelled& cancelled) {
  if (inputs.prepare) VT_RETURN_IF_ERROR(inputs.prepare(cancelled));
  std::optional<InputCache> cache;
  if (!inputs.cache.empty() && IsFolder(inputs.cache)) {
    cache.emplace(inputs, nullptr,
                  [](const std::string& text) { LOG(WARNING) << Printable(text); });
    const absl::Status opened = cache->Open(device, cancelled);
    if (absl::IsCancelled(opened)) return opened;
    // An encoder that no prompt needs may be gone.
    if (!opened.ok()) cache.reset();
  }
  EncoderSet encoders(device);
  media::DecoderPool decoders({programs});
  return EncodePrompts(inputs, encoders, cache ? &*cache : nullptr, decoders, cancelled);
}

}  // namespace vtrain::engine
