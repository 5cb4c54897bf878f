#include "worker/recipes/scores/lpips_network.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "common/cancellation.h"
#include "common/status.h"
#include "worker/checkpoint/hub.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/recipes/scores/pieces.h"

namespace vtrain::recipes::scores {

LpipsNetwork::LpipsNetwork(const std::string& section, models::Lpips::Network network,
                           v1::LpipsNetwork source)
    : name_(network == models::Lpips::Network::kVgg ? "vgg" : "alex"),
      key_(section + "." + name_),
      source_(std::move(source)),
      lpips_(network) {}

absl::Status LpipsNetwork::CheckFits(media::FrameSize size) const {
  if (std::min(size.height, size.width) >= lpips_.smallest_side()) return absl::OkStatus();
  return Invalid(key_, ": needs frames of at least ", lpips_.smallest_side(),
                 " pixels a side, not ", size.width, "x", size.height);
}

engine::FrozenModel LpipsNetwork::Model() {
  return {&lpips_, [this](const auto& cancelled) -> absl::StatusOr<engine::NamedTensors> {
            VT_ASSIGN_OR_RETURN(engine::NamedTensors heads, Read(/*heads=*/true, cancelled));
            VT_ASSIGN_OR_RETURN(engine::NamedTensors all, Read(/*heads=*/false, cancelled));
            all.merge(heads);
            return all;
          }};
}

absl::Status LpipsNetwork::CheckWeights() {
  for (const bool heads : {false, true}) {
    if (checkpoint::IsHubName(SourceOf(heads))) continue;
    VT_RETURN_IF_ERROR(Read(heads, Never).status());
  }
  return absl::OkStatus();
}

absl::StatusOr<engine::NamedTensors> LpipsNetwork::Read(
    bool heads, const engine::Recipe::Cancelled& cancelled) {
  const bool apart = heads && !source_.heads().empty();
  const std::string subject = key_ + (apart ? ".heads" : ".from");
  VT_ASSIGN_OR_RETURN(const auto published,
                      About(subject, checkpoint::ReadWeights(SourceOf(heads), cancelled)));
  engine::NamedTensors found = models::Lpips::Import(published);
  checkpoint::NamedShapes wanted = engine::ShapesOf(lpips_);
  const auto other = [&](const auto& entry) { return entry.first.starts_with("lin") != heads; };
  std::erase_if(found, other);
  std::erase_if(wanted, other);
  if (heads && !apart && found.empty()) {
    return Invalid(key_,
                   ".heads: is needed, since 'from' has no LPIPS heads; the lpips package "
                   "has them in weights/v0.1/",
                   name_, ".pth");
  }
  VT_RETURN_IF_ERROR(About(subject, checkpoint::CheckMatch(found, wanted)));
  return found;
}

engine::Score LpipsNetwork::Score() const {
  return {.name = "lpips_" + name_,
          .lower_is_better = true,
          .settings = {{"version", "0.1"},
                       {"network", name_},
                       {"from", source_.from()},
                       {"heads", SourceOf(/*heads=*/true)},
                       {"range", {-1, 1}},
                       {"spatial", false},
                       {"precision", "fp32"}}};
}

at::Tensor LpipsNetwork::Mean(const at::Tensor& video, const at::Tensor& other) const {
  const std::vector<at::Tensor> originals = Pieces(video);
  std::vector<at::Tensor> distances;
  for (size_t i = 0; const at::Tensor& piece : Pieces(other)) {
    distances.push_back(lpips_.Distance(originals[i++], piece));
  }
  return at::cat(distances).mean();
}

std::deque<LpipsNetwork> LpipsNetworksOf(const std::string& section, const v1::Lpips& lpips) {
  std::deque<LpipsNetwork> networks;
  if (lpips.has_vgg()) networks.emplace_back(section, models::Lpips::Network::kVgg, lpips.vgg());
  if (lpips.has_alex()) networks.emplace_back(section, models::Lpips::Network::kAlex, lpips.alex());
  return networks;
}

}  // namespace vtrain::recipes::scores
