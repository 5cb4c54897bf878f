#include "worker/engine/prompts.h"

#include <optional>
#include <utility>

#include <absl/log/log.h>

#include "common/status.h"
#include "common/text.h"
#include "worker/data/clip_reader.h"
#include "worker/engine/caught.h"
#include "worker/engine/encoder_set.h"
#include "worker/engine/input_cache.h"

namespace vtrain::engine {

data::Row RowOf(const Prompt& prompt) {
  constexpr size_t kShown = 60;
  return {.name = absl::StrCat("the prompt '", Printable(prompt.caption.substr(0, kShown)), "'"),
          .prompt = true,
          .media = {.path = prompt.image},
          .window = {.size = prompt.size},
          .frames = prompt.frames,
          .caption = prompt.caption};
}

absl::Status Decode(data::Row& row, media::DecoderPool& decoders) {
  if (row.pixels.defined()) return absl::OkStatus();
  const at::Tensor pixels = data::NewClips(1, row.window)[0];
  VT_RETURN_IF_ERROR(About(
      row.media.path, decoders.Decode(row.media, row.window, pixels.mutable_data_ptr<uint8_t>())));
  row.pixels = pixels;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<absl::StatusOr<data::Batch>>> EncodePrompts(const Inputs& inputs,
                                                                       EncoderSet& encoders,
                                                                       InputCache* cache,
                                                                       media::DecoderPool& decoders,
                                                                       const Cancelled& cancelled) {
  std::vector<data::Row> rows;
  for (const Prompt& prompt : inputs.prompts) {
    rows.push_back(RowOf(prompt));
    if (cache != nullptr) cache->Recall(rows.back());
  }
  std::vector<absl::Status> outcomes(rows.size());
  for (const Encoder& encoder : inputs.encoders) {
    for (size_t i = 0; i < rows.size(); ++i) {
      data::Row& row = rows[i];
      if (!outcomes[i].ok() || !Applies(encoder, row) || row.fields.contains(encoder.field)) {
        continue;
      }
      if (encoder.reads != Encoder::Reads::kCaption) {
        outcomes[i] = Caught([&] { return Decode(row, decoders); });
        if (!outcomes[i].ok()) continue;
      }
      VT_RETURN_IF_ERROR(encoders.Load(encoder, cancelled));
      outcomes[i] = Caught([&] { return encoders.Encode(encoder, row); });
      // This only mends a damaged entry, since the fill has written the prompts' entries.
      if (outcomes[i].ok() && cache != nullptr) cache->Keep(encoder, row).IgnoreError();
    }
  }
  std::vector<absl::StatusOr<data::Batch>> batches;
  for (size_t i = 0; i < rows.size(); ++i) {
    for (auto& [name, field] : rows[i].fields) field = field.unsqueeze(0).to(encoders.device());
    batches.emplace_back(std::move(rows[i].fields));
    if (!outcomes[i].ok()) batches.back() = outcomes[i];
  }
  return batches;
}

absl::StatusOr<std::vector<absl::StatusOr<data::Batch>>> EncodePrompts(
    const Inputs& inputs, at::Device device, const std::filesystem::path& programs,
    const Cancelled& cancelled) {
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
