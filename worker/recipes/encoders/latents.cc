#include "worker/recipes/encoders/latents.h"

#include <algorithm>
#include <utility>

#include "common/progress.h"
#include "worker/checkpoint/weights_source.h"
#include "worker/engine/recipe.h"
#include "worker/models/registry.h"
#include "worker/recipes/autoencoder/codec.h"
#include "worker/recipes/autoencoder/model_spec.h"
#include "worker/recipes/shared/model_spec.h"

namespace vtrain::recipes {
namespace {

using nlohmann::json;

// A wrong scale ruins a run without any error, so the architectures' defaults do not count.
absl::StatusOr<models::LatentStatistics> StatisticsOf(const json& stated, const json& whole) {
  const auto has = [&](const char* key) { return stated.contains(key) && !stated[key].is_null(); };
  models::LatentStatistics statistics;
  if (has("latents_mean") && has("latents_std")) {
    statistics = {whole["latents_mean"], whole["latents_std"]};
  } else if (has("scaling_factor")) {
    const size_t channels = whole["latent_channels"];
    statistics = {
        std::vector(channels, has("shift_factor") ? whole["shift_factor"].get<double>() : 0),
        std::vector(channels, 1 / whole["scaling_factor"].get<double>())};
  } else {
    return Invalid("states no latents_mean and latents_std, nor a scaling_factor; add them");
  }
  const auto usable = [](double deviation) { return deviation > 0 && std::isfinite(deviation); };
  if (std::ranges::all_of(statistics.deviation, usable)) return statistics;
  return Invalid("its latents_std or scaling_factor is not above 0");
}

// Feeds a stream a few frames at a time, and joins what `keep` makes of its output.
at::Tensor RunStream(models::Stream& stream, int64_t frames,
                     const std::function<at::Tensor(int64_t frame)>& input,
                     const std::function<at::Tensor(const at::Tensor&)>& keep) {
  std::vector<at::Tensor> pieces;
  for (int64_t frame = 0; frame <= frames; ++frame) {
    const at::Tensor output = frame < frames ? stream.Push(input(frame)) : stream.Finish();
    if (output.defined()) pieces.push_back(keep(output[0]));
    progress::Tick();
  }
  return at::cat(pieces);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Latents>> Latents::Create(v1::Encoders& spec,
                                                         const v1::Encoders* resumed,
                                                         const std::string& key) {
  const std::string own_key = key + ".autoencoder";
  v1::Model& source = *spec.mutable_autoencoder();
  VT_ASSIGN_OR_RETURN(const json stated,
                      autoencoder::StatedConfig(
                          source, resumed == nullptr ? nullptr : &resumed->autoencoder(), own_key));
  VT_ASSIGN_OR_RETURN(auto model, autoencoder::BuildModel(source, stated, own_key));
  VT_ASSIGN_OR_RETURN(auto statistics,
                      About(own_key + ".config", StatisticsOf(stated, model->Config())));
  if (const int64_t space = model->compression().space; spec.tile() % space != 0) {
    return Invalid(key, ".tile: must be a multiple of ", space, " for this autoencoder");
  }
  return std::make_unique<Latents>(spec, own_key, std::move(model), std::move(statistics));
}

Latents::Latents(const v1::Encoders& spec, const std::string& key,
                 std::unique_ptr<models::VideoAutoencoder> model,
                 models::LatentStatistics statistics)
    : spec_(spec.autoencoder()),
      key_(key),
      tile_(spec.tile()),
      model_(std::move(model)),
      statistics_(std::move(statistics)) {
  model_->SetTraining(false);
}

std::vector<int64_t> Latents::Shape(int64_t frames, media::FrameSize size) const {
  const auto [time, space, shortest] = compression();
  return {(frames + time - 1) / time, size.height / space, size.width / space, channels()};
}

absl::StatusOr<engine::NamedTensors> Latents::Read(const engine::Cancelled& cancelled) const {
  return autoencoder::ReadModelWeights(spec_, *model_, engine::ShapesOf(*model_), cancelled, key_);
}

absl::Status Latents::CheckWeights() const {
  return CheckLocalWeights(spec_.from(), std::bind_front(&Latents::Read, this));
}

engine::FrozenModel Latents::Frozen(models::VideoAutoencoder& model) const {
  return {&model, std::bind_front(&Latents::Read, this)};
}

std::unique_ptr<models::VideoAutoencoder> Latents::NewModel() const {
  auto model = models::AutoencoderNamed(spec_.architecture()).create(model_->Config());
  model->SetTraining(false);
  return model;
}

engine::FrozenModel Latents::ResidentDecoder() {
  if (!decoder_) decoder_ = NewModel();
  return Frozen(*decoder_);
}

// Chunks are used only where they change nothing.
models::Tiling Latents::TilingOf(int64_t frames) const {
  const auto [time, space, shortest] = compression();
  const int64_t chunk = model_->chunking().exact ? 8 : std::max(frames, shortest);
  return {.tile = tile_,
          .tile_overlap = models::UsualOverlap(tile_, space),
          .chunk = (chunk + time - 1) / time * time};
}

engine::Encoder Latents::ClipEncoder(const std::string& field) {
  json config = model_->Config();
  // They are applied later, so the cache holds good for any.
  for (const char* key : {"latents_mean", "latents_std", "scaling_factor"}) config.erase(key);
  return {
      .field = field,
      .reads = engine::Encoder::Reads::kClip,
      .model = Frozen(*model_),
      .files =
          [this](const engine::Cancelled& cancelled) {
            return About(key_ + ".from", checkpoint::WeightFiles(spec_.from(), cancelled));
          },
      .settings = {{"config", config.dump()},
                   {"entry", spec_.entry()},
                   {"tile", absl::StrCat(tile_)}},
      .encode =
          [this](const engine::EncoderInput& input) {
            const auto frame = [&](int64_t number) {
              const int64_t last = input.pixels.size(0) - 1;
              const at::Tensor signal =
                  autoencoder::ToSignedUnit(input.pixels[std::min(number, last)]);
              return (number > last ? at::zeros_like(signal) : signal).unsqueeze(0).unsqueeze(0);
            };
            return RunStream(*models::NewEncoder(*model_, TilingOf(input.frames)), input.frames,
                             frame, std::identity());
          },
      .shape =
          [this](int64_t frames, media::FrameSize size) {
            std::vector<int64_t> shape = Shape(frames, size);
            if (model_->variational()) shape.back() *= 2;
            return shape;
          }};
}

engine::Encoder Latents::FirstFrameEncoder(const std::string& field) {
  engine::Encoder encoder = ClipEncoder(field);
  encoder.reads = engine::Encoder::Reads::kFirstFrame;
  return encoder;
}

engine::Encoder Latents::ViewEncoder(const std::string& view, int64_t still_frames) {
  engine::Encoder encoder = ClipEncoder(view);
  encoder.reads = engine::Encoder::Reads::kViews;
  encoder.views = {view};
  encoder.encode = [of_clip = encoder.encode, still_frames](engine::EncoderInput input) {
    input.frames = std::max(input.frames, still_frames);
    input.pixels = input.views.front().expand({input.frames, -1, -1, -1});
    return of_clip(input);
  };
  encoder.shape = [of_clip = encoder.shape, still_frames](int64_t frames, media::FrameSize size) {
    return of_clip(std::max(frames, still_frames), size);
  };
  return encoder;
}

engine::Encoder Latents::PictureEncoder(const std::string& field, std::vector<std::string> views,
                                        Picture picture) {
  engine::Encoder encoder = ClipEncoder(field);
  encoder.reads = engine::Encoder::Reads::kViews;
  encoder.views = std::move(views);
  encoder.encode = [this, picture = std::move(picture)](const engine::EncoderInput& input) {
    const auto frame = [&](int64_t /*number*/) { return picture(input).unsqueeze(0).unsqueeze(0); };
    return RunStream(*models::NewEncoder(*model_, TilingOf(1)), 1, frame, std::identity());
  };
  encoder.shape = [of_clip = encoder.shape](int64_t /*frames*/, media::FrameSize size) {
    return of_clip(1, size);
  };
  return encoder;
}

at::Tensor Latents::Draw(const at::Tensor& moments, const Noise& noise) const {
  if (!mean_.defined()) {
    mean_ = at::tensor(statistics_.mean, at::device(at::kCPU))
                .to(moments.device(), at::kFloat, /*non_blocking=*/true);
    deviation_ = at::tensor(statistics_.deviation, at::device(at::kCPU))
                     .to(moments.device(), at::kFloat, /*non_blocking=*/true);
  }
  at::Tensor latent = moments;
  if (model_->variational()) {
    const autoencoder::Posterior posterior(moments);
    latent = noise ? posterior.Sample(noise(posterior.mean)) : posterior.mean;
  }
  return (latent - mean_) / deviation_;
}

at::Tensor Latents::DrawWithUnscaledNoise(const at::Tensor& moments, const Noise& noise) const {
  return Draw(moments, [&](const at::Tensor& like) { return noise(like) * deviation_; });
}

absl::StatusOr<at::Tensor> Latents::Decode(const at::Tensor& latent,
                                           const engine::Cancelled& cancelled) const {
  const bool resident = decoder_ && decoder_->Parameters().front().parameter->value.defined();
  const std::unique_ptr<models::VideoAutoencoder> loaded = resident ? nullptr : NewModel();
  if (!resident) VT_RETURN_IF_ERROR(Frozen(*loaded).Load(latent.device(), cancelled));
  const models::VideoAutoencoder* model = resident ? decoder_.get() : loaded.get();
  const auto on_device = [&](const std::vector<double>& values) {
    return at::tensor(values, at::device(at::kCPU)).to(latent.options());
  };
  const at::Tensor raw = latent * on_device(statistics_.deviation) + on_device(statistics_.mean);
  const int64_t frames = latent.size(1);
  return RunStream(
      *models::NewDecoder(*model, TilingOf(frames * compression().time)), frames,
      [&](int64_t frame) { return raw.narrow(1, frame, 1); },
      [](const at::Tensor& video) {
        return ((video.clamp(-1, 1) + 1) * 127.5).round().to(at::kByte);
      });
}

absl::StatusOr<at::Tensor> Latents::DecodeSample(const at::Tensor& latent,
                                                 const engine::Cancelled& cancelled) const {
  if (!latent.isfinite().all().item<bool>()) return Invalid("the denoiser's result is not finite");
  return Decode(latent, cancelled);
}

}  // namespace vtrain::recipes
