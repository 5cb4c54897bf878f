#include "worker/recipes/unified/sampler.h"

#include <algorithm>
#include <span>
#include <utility>

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include "common/progress.h"
#include "common/status.h"
#include "worker/diffusion/flow.h"
#include "worker/recipes/unified/layout.h"
#include "worker/recipes/unified/requests.h"
#include "worker/recipes/unified/tasks.h"

namespace vtrain::recipes::unified {
namespace {

using models::lance::Pack;

// One sample, of which the model has read the first pieces.
class Reading {
 public:
  Reading(const Networks& networks, const Conversation& conversation, at::Device device,
          const engine::Cancelled& cancelled)
      : model_(networks.model()),
        pieces_(networks.chat().Lay(conversation)),
        device_(device),
        cancelled_(cancelled) {}

  void Append(int64_t token) { pieces_.push_back({.ids = {token}}); }

  // Reads what is new, up to a target. `given` has its vision tokens and latents. Gives the last
  // hidden state.
  absl::StatusOr<at::Tensor> Read(const Pack& given = {}) {
    const size_t end = pieces_.size() - (pieces_.back().kind == Piece::Kind::kTarget ? 1 : 0);
    VT_ASSIGN_OR_RETURN(const at::Tensor hidden, Pass(Unread(end), given));
    read_ = end;
    return hidden.narrow(0, -1, 1);
  }

  // Of the target, which stays unread.
  absl::StatusOr<at::Tensor> Velocity(const at::Tensor& latents, const at::Tensor& times) {
    if (target_.spans.empty()) target_ = Unread(pieces_.size());
    VT_ASSIGN_OR_RETURN(const at::Tensor hidden,
                        Pass(target_, {.latents = latents, .times = times}));
    return model_.Velocity(hidden.index_select(0, target_.latent_at));
  }

 private:
  Pack Unread(size_t end) const {
    Layout layout(model_.config());
    layout.Add(std::span(pieces_).first(end), read_);
    return PackOf(data::ToDevice(layout.Fields(), device_));
  }

  absl::StatusOr<at::Tensor> Pass(Pack pack, const Pack& given) {
    if (cancelled_()) return absl::CancelledError("stopped");
    progress::Tick();
    pack.vision = given.vision;
    pack.latents = given.latents;
    pack.times = given.times;
    return model_.Hidden(pack, &memory_);
  }

  const models::lance::Model& model_;
  std::vector<Piece> pieces_;
  size_t read_ = 0;
  at::Device device_;
  const engine::Cancelled& cancelled_;
  models::lance::Memory memory_;
  Pack target_;
};

// [tokens, patch features]
at::Tensor MeanLatents(const Networks& networks, const at::Tensor& moments) {
  return networks.latents()->Draw(networks.Patches(moments), nullptr).flatten(1);
}

// The user's turn, and the values of its pictures.
struct Question {
  Question(const v1::Unified& options, const Networks& networks, const v1::Prompt& prompt,
           const data::Batch& batch) {
    const Request request = Request::Of(batch);
    conversation = {.system = SystemTextOf(TaskFor(options, request.kind)), .text = prompt.text()};
    if (const auto found = batch.find(VisionEncoder::kName); found != batch.end()) {
      const at::Tensor& tokens = found->second;
      conversation.vision = {tokens.size(0), tokens.size(1), tokens.size(2)};
      pictures.vision = tokens.flatten(0, 2);
    }
    if (!batch.contains(kSource)) return;
    conversation.source = networks.LatentGrid(request.target);
    pictures.latents = MeanLatents(networks, batch.at(kSource));
    pictures.times = at::zeros({pictures.latents.size(0)}, pictures.latents.options());
  }

  Conversation conversation;
  Pack pictures;
};

// Both are [generated tokens, patch features].
at::Tensor Guided(const v1::Unified& options, const at::Tensor& wanted,
                  const at::Tensor& unwanted) {
  at::Tensor guided = unwanted + options.sampling().guidance() * (wanted - unwanted);
  if (options.guidance_limit() == v1::GUIDANCE_LIMIT_NONE) return guided;
  const auto length = [&](const at::Tensor& x) {
    const at::Tensor squares = x.square().sum(1, /*keepdim=*/true);
    return (options.guidance_limit() == v1::GUIDANCE_LIMIT_TOKEN ? squares : squares.sum()).sqrt();
  };
  return guided * (length(wanted) / (length(guided) + 1e-8)).clamp_max(1);
}

}  // namespace

Sampler::Sampler(const v1::Unified& options, const Networks& networks)
    : options_(options), networks_(networks) {
  const v1::Sampling& sampling = options.sampling();
  for (int left = sampling.steps(); left >= 0; --left) {
    const double even = static_cast<double>(left) / sampling.steps();
    times_.push_back(vtrain::diffusion::Shifted(even, sampling.shift()));
  }
}

bool Sampler::Guides(double time) const {
  return options_.sampling().guidance() > 1 && time > options_.guidance_min_time();
}

int64_t Sampler::PassesOfAVideo() const {
  const int64_t guided = std::ranges::count_if(times_, [&](double time) { return Guides(time); });
  return std::ssize(times_) + (guided > 0 ? guided + 1 : 0);
}

absl::StatusOr<at::Tensor> Sampler::Generate(const v1::Prompt& prompt, const data::Batch& batch,
                                             at::Device device,
                                             const engine::Cancelled& cancelled) const {
  Question question(options_, networks_, prompt, batch);
  const Grid grid = networks_.LatentGrid(Request::Of(batch).target);
  question.conversation.target = grid;
  Reading wanted(networks_, question.conversation, device, cancelled);
  question.conversation.text = options_.sampling().negative_prompt();
  Reading unwanted(networks_, question.conversation, device, cancelled);
  VT_RETURN_IF_ERROR(wanted.Read(question.pictures).status());
  if (Guides(1)) VT_RETURN_IF_ERROR(unwanted.Read(question.pictures).status());

  const at::Tensor x =
      at::randn({grid.size(), networks_.model().config().patch_features()},
                at::detail::createCPUGenerator(prompt.seed()), at::device(at::kCPU))
          .to(device);
  const int64_t frame = grid.rows * grid.columns;
  const int64_t first = batch.contains(kFirstFrame) ? frame : 0;
  const int64_t end = grid.size() - (batch.contains(kLastFrame) ? frame : 0);
  if (first > 0) x.slice(0, 0, first).copy_(MeanLatents(networks_, batch.at(kFirstFrame)));
  if (end < grid.size())
    x.slice(0, end).copy_(MeanLatents(networks_, batch.at(kLastFrame)).slice(0, -frame));
  const auto generated = [&](const at::Tensor& all) { return all.slice(0, first, end); };

  const at::Tensor times = at::zeros({grid.size()}, x.options());
  for (size_t step = 0; step + 1 < times_.size(); ++step) {
    generated(times).fill_(times_[step]);
    VT_ASSIGN_OR_RETURN(at::Tensor velocity, wanted.Velocity(x, times));
    velocity = generated(velocity);
    if (Guides(times_[step])) {
      VT_ASSIGN_OR_RETURN(const at::Tensor other, unwanted.Velocity(x, times));
      velocity = Guided(options_, velocity, generated(other));
    }
    generated(x).add_(velocity, times_[step + 1] - times_[step]);
  }
  return networks_.latents()->DecodeSample(networks_.FromPatches(x, grid).unsqueeze(0), cancelled);
}

absl::StatusOr<std::string> Sampler::Caption(const v1::Prompt& prompt, const data::Batch& batch,
                                             const engine::Cancelled& cancelled) const {
  const Question question(options_, networks_, prompt, batch);
  const ChatTemplate& chat = networks_.chat();
  Reading reading(networks_, question.conversation, question.pictures.vision.device(), cancelled);
  std::vector<int64_t> answer;
  while (std::ssize(answer) < options_.max_caption_tokens()) {
    VT_ASSIGN_OR_RETURN(const at::Tensor last,
                        reading.Read(answer.empty() ? question.pictures : Pack()));
    const auto token =
        networks_.model().Logits(last).slice(1, 0, networks_.vocabulary()).argmax().item<int64_t>();
    if (token == chat.turn_end()) break;
    answer.push_back(token);
    reading.Append(token);
  }
  return chat.tokenizer().Decode(answer);
}

}  // namespace vtrain::recipes::unified
