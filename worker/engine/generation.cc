#include "worker/engine/generation.h"

#include <functional>
#include <utility>

#include "common/status.h"
#include "worker/engine/caught.h"
#include "worker/engine/evaluation_mode.h"

namespace vtrain::engine {
namespace {

at::Tensor HostLongs(at::IntArrayRef values) {
  return at::tensor(values, at::device(at::kCPU).dtype(at::kLong));
}

absl::StatusOr<at::Tensor> Generate(Recipe& recipe, int64_t number, at::Device device,
                                    const Cancelled& cancelled) {
  VT_ASSIGN_OR_RETURN(const at::Tensor video, recipe.Generate(number, device, cancelled));
  TORCH_CHECK(video.dim() == 4 && video.size(3) == 3 && video.numel() > 0 &&
                  video.scalar_type() == at::kByte,
              "it is ", video.toString(), video.sizes(), ", and not bytes of [T, H, W, 3]");
  return video.cpu();
}

// So that it is gathered as a video is. The closing zero keeps an empty text from counting as none.
at::Tensor AsVideo(const std::string& text) {
  const at::Tensor bytes =
      at::zeros({std::ssize(text) + 1, 1, 1, 1}, at::device(at::kCPU).dtype(at::kByte));
  text.copy(static_cast<char*>(bytes.data_ptr()), text.size());
  return bytes;
}

std::string AsText(const at::Tensor& bytes) {
  return {static_cast<const char*>(bytes.const_data_ptr()), static_cast<size_t>(bytes.numel() - 1)};
}

// Samples of one kind. Each rank makes one at a time, and all ranks make the same kind together.
struct Rounds {
  const char* noun;
  int64_t count;
  int64_t most_passes;
  std::function<absl::StatusOr<at::Tensor>(int64_t number)> make;

  std::optional<Videos> Run(const nn::Module& model, parallel::Sharder& sharder,
                            const parallel::Group& group, report::EventSink& events,
                            const Cancelled& cancelled) const {
    Videos own;
    for (int64_t first = 0; first < count; first += group.size()) {
      const int64_t number = first + group.rank();
      sharder.Begin();
      absl::Status outcome;
      if (number < count) {
        const absl::StatusOr<at::Tensor> made = Caught([&] { return make(number); });
        if (made.ok()) own[number] = *made;
        outcome = made.status();
      }
      // The others need this rank's shards, however far it got.
      sharder.CompletePasses(model, most_passes);
      sharder.End();
      // An error that has spoilt the device must end the attempt now, while the sample is blamed.
      if (!outcome.ok()) at::zeros({1}, at::device(group.device())).cpu();
      if (AnyCancelled(group, cancelled)) return std::nullopt;
      if (!outcome.ok()) {
        events.Notice(absl::StrCat("sample ", noun, " ", number,
                                   " failed, and training goes on: ", outcome.message()));
      }
    }
    return GatherVideos(own, count, group);
  }
};

}  // namespace

bool AnyCancelled(const parallel::Group& group, const Cancelled& cancelled) {
  return group.SumOnHost(HostLongs({cancelled() ? 1 : 0})).item<int64_t>() > 0;
}

Videos GatherVideos(const Videos& own, int64_t count, const parallel::Group& group) {
  if (group.size() == 1) return own;
  // Each is zero on the other ranks, so a sum gathers it. Its shape goes first.
  Videos videos;
  for (int64_t number = 0; number < count; ++number) {
    const auto found = own.find(number);
    const bool mine = found != own.end();
    const at::Tensor shape =
        group.SumOnHost(mine ? HostLongs(found->second.sizes()) : HostLongs({0, 0, 0, 0}));
    const at::IntArrayRef sizes(shape.const_data_ptr<int64_t>(), 4);
    if (sizes[0] == 0) continue;
    at::Tensor video =
        group.SumOnHost(mine ? found->second.contiguous()
                             : at::zeros(sizes, at::device(at::kCPU).dtype(at::kByte)));
    if (group.rank() == 0) videos[number] = std::move(video);
  }
  return videos;
}

std::optional<Generated> GenerateAll(Recipe& recipe, parallel::Sharder& sharder,
                                     const parallel::Group& group, report::EventSink& events,
                                     const Cancelled& cancelled) {
  if (AnyCancelled(group, cancelled)) return std::nullopt;
  const EvaluationMode mode(recipe);
  const Generation generation = recipe.Generates();
  const auto run = [&](const Rounds& rounds) {
    return rounds.Run(*recipe.Parts().front().module, sharder, group, events, cancelled);
  };
  std::optional<Videos> videos =
      run({"video", generation.videos, generation.passes,
           [&](int64_t number) { return Generate(recipe, number, group.device(), cancelled); }});
  if (!videos) return std::nullopt;
  const auto caption = [&](int64_t number) -> absl::StatusOr<at::Tensor> {
    VT_ASSIGN_OR_RETURN(const std::string text, recipe.Caption(number, cancelled));
    return AsVideo(text);
  };
  const std::optional<Videos> captions =
      run({"caption", generation.captions, generation.caption_passes, caption});
  if (!captions) return std::nullopt;
  Generated generated{*std::move(videos)};
  for (const auto& [number, bytes] : *captions) generated.captions[number] = AsText(bytes);
  return generated;
}

}  // namespace vtrain::engine
