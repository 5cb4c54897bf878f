#include "worker/engine/generation.h"

#include <utility>

#include "common/status.h"
#include "worker/engine/caught.h"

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

std::optional<Videos> GenerateVideos(Recipe& recipe, parallel::Sharder& sharder,
                                     const parallel::Group& group, report::EventSink& events,
                                     const Cancelled& cancelled) {
  const Generation generation = recipe.Generates();
  if (generation.videos == 0) return Videos();
  if (AnyCancelled(group, cancelled)) return std::nullopt;
  Videos own;
  for (int64_t first = 0; first < generation.videos; first += group.size()) {
    const int64_t number = first + group.rank();
    sharder.Begin();
    absl::Status outcome;
    if (number < generation.videos) {
      outcome = Caught([&]() -> absl::Status {
        VT_ASSIGN_OR_RETURN(at::Tensor video, Generate(recipe, number, group.device(), cancelled));
        own[number] = std::move(video);
        return absl::OkStatus();
      });
    }
    // The others need this rank's shards, however far it got.
    sharder.CompletePasses(*recipe.Parts().front().module, generation.passes);
    sharder.End();
    // An error that has spoilt the device must end the attempt now, while the video is blamed.
    if (!outcome.ok()) at::zeros({1}, at::device(group.device())).cpu();
    if (AnyCancelled(group, cancelled)) return std::nullopt;
    if (!outcome.ok()) {
      events.Notice(absl::StrCat("sample video ", number,
                                 " failed, and training goes on: ", outcome.message()));
    }
  }
  return GatherVideos(own, generation.videos, group);
}

}  // namespace vtrain::engine
