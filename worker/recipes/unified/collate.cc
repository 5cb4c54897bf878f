#include "worker/recipes/unified/collate.h"

#include <algorithm>
#include <any>
#include <bit>
#include <vector>

#include <ATen/ATen.h>

#include "common/tasks.h"
#include "worker/dataset/plan/pack_rules.h"
#include "worker/recipes/unified/layout.h"
#include "worker/recipes/unified/tasks.h"

namespace vtrain::recipes::unified {
namespace {

using Kind = Piece::Kind;

class Collator {
 public:
  explicit Collator(const Networks& networks)
      : networks_(networks), layout_(networks.model().config()) {}

  void Add(const Plan& plan, const data::Batch& fields) {
    layout_.Add(plan.pieces);
    samples_.insert(samples_.end(), {plan.kind, plan.pieces.back().labels});
    for (const Piece& piece : plan.pieces) {
      if (piece.kind == Kind::kVision) {
        vision_.push_back(fields.at(VisionEncoder::kName).flatten(0, 2));
      } else if (piece.kind != Kind::kText) {
        const char* name = piece.kind == Kind::kTarget ? kTarget : kSource;
        if (piece.kind == Kind::kTarget) MarkNoised(plan.kind, piece.grid);
        moments_.push_back(networks_.Patches(fields.at(name)));
        pictures_.insert(pictures_.end(),
                         {piece.grid.size(), std::bit_cast<int64_t>(plan.key.With(name).value())});
        latents_ += piece.grid.size();
      }
    }
  }

  data::Batch Finish() {
    if (samples_.empty()) layout_.Add(std::vector<Piece>{{.ids = {0}}});
    const at::TensorOptions longs = at::device(at::kCPU).dtype(at::kLong);
    data::Batch pack = layout_.Fields();
    pack[kNoised] = at::tensor(noised_, longs);
    pack[kPictures] = at::tensor(pictures_, longs).view({std::ssize(pictures_) / 2, 2});
    pack[kSamples] = at::tensor(samples_, longs).view({std::ssize(samples_) / 2, 2});
    if (!vision_.empty()) pack[kVisionTokens] = at::cat(vision_);
    if (!moments_.empty()) pack[kMoments] = at::cat(moments_);
    return pack;
  }

 private:
  void MarkNoised(v1::TaskKind kind, const Grid& grid) {
    const std::vector<int64_t> given = GivenFrames(kind, grid.frames);
    for (int64_t i = 0; i < grid.size(); ++i) {
      if (std::ranges::count(given, i / (grid.rows * grid.columns)) == 0)
        noised_.push_back(latents_ + i);
    }
  }

  const Networks& networks_;
  Layout layout_;
  int64_t latents_ = 0;
  std::vector<int64_t> noised_, pictures_, samples_;
  std::vector<at::Tensor> vision_, moments_;
};

}  // namespace

data::Batch Collate(const Networks& networks, std::span<const data::Row> rows) {
  Collator collator(networks);
  for (const data::Row& row : rows) collator.Add(std::any_cast<const Plan&>(row.plan), row.fields);
  return collator.Finish();
}

data::Batch FullestPack(const v1::Unified& options, const Networks& networks) {
  constexpr int64_t kShortest = 3;
  const auto describes = [](const v1::Task& task) { return spec::IsUnderstanding(task.kind()); };
  const bool as_text = std::ranges::all_of(options.tasks(), describes);
  Collator collator(networks);
  for (int64_t room = options.packing().max_tokens(); room >= kShortest;) {
    const int64_t length =
        std::max(std::min(room, dataset::MaxSampleTokens(options.packing())), kShortest);
    room -= length;
    if (as_text) {
      collator.Add({.pieces = {{.ids = std::vector<int64_t>(length), .labels = length - 1}}}, {});
      continue;
    }
    const SizeRule token = networks.LatentRule();
    const Piece row_of_tokens{Kind::kTarget, {0, 0}, {1, 1, length - 2}};
    const media::FrameSize size{static_cast<int>(token.height),
                                static_cast<int>(token.width * (length - 2))};
    collator.Add({.pieces = {row_of_tokens}},
                 {{kTarget, at::zeros(networks.latents()->ViewEncoder(kTarget).shape(1, size),
                                      at::device(at::kCPU))}});
  }
  return collator.Finish();
}

}  // namespace vtrain::recipes::unified
