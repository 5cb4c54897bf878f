// All that DisCo trains, under its checkpoints' names: the projection of the reference's tokens, a
// ControlNet for the pose, one for the background, and the UNet.
#pragma once

#include <map>
#include <string>

#include "worker/models/unet/controlnet.h"

namespace vtrain::models::unet {

class Disco final : public nn::Module {
 public:
  static constexpr const char* kProjection = "refer_clip_proj.weight";
  static constexpr const char* kPose = "controlnet.nets.0.";
  static constexpr const char* kBackground = "controlnet.nets.1.";
  static constexpr const char* kOnlyControlNet = "controlnet.";  // Without a pose.
  static constexpr const char* kUnet = "unet.";

  struct Options {
    SdUnetConfig unet;
    bool pose = true;
    bool pixel_background = false;
    // Of the reference's tokens. With 0, they come projected.
    int64_t token_width = 0;
    // A picture's side, in latent positions: a power of two.
    int64_t compression = 8;
  };

  // In the parameters' type.
  struct Conditions {
    at::Tensor reference;   // [B, tokens, width]
    at::Tensor pose;        // [B, T, H, W, 3] in [0, 1], if there is a ControlNet for it.
    at::Tensor background;  // A latent [B, 1, h, w, Z], or else [B, 1, H, W, 3] in [-1, 1].
    double pose_scale = 1, background_scale = 1;
  };

  explicit Disco(const Options& options);

  // [B, T, h, w, Z] and fp32 [B] -> [B, T, h, w, Z]. It runs each block once, in order.
  at::Tensor Predict(const at::Tensor& latent, const at::Tensor& timesteps,
                     const Conditions& conditions) const;

  // The first weights of the UNet and the ControlNets, from a UNet's, which have no prefix. What
  // that lacks is new.
  std::map<std::string, at::Tensor> InitialWeights(std::map<std::string, at::Tensor> unet,
                                                   RandomKey key);

  bool has_pose() const { return pose_ != nullptr; }
  SdUnet& unet() const { return *unet_; }

 private:
  nn::Linear* projection_ = nullptr;
  ControlNet *pose_ = nullptr, *background_;
  SdUnet* unet_;
};

}  // namespace vtrain::models::unet
