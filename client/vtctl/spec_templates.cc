#include "client/vtctl/spec_templates.h"

namespace vtrain::vtctl {
namespace {

constexpr std::string_view kAutoencoder =
    R"(# Trains a video autoencoder. docs/job-spec.md lists every key.
# Paths are relative to this file. `--set train.steps=500` overrides a value.
name: my-autoencoder
output: runs/my-autoencoder  # Checkpoints, samples and the model. A second run resumes the first.

resources:
  workers: 1                 # One for each GPU. It must divide train.micro_batches.
  # min_workers: 1           # Makes `workers` the top of a range, so the job can start sooner.
# priority: 0                # From -100 to 100. On a shared server, a higher one preempts a lower.

data:
  train:
    - path: clips            # A video, or a folder that is searched at any depth.
  validation:                # Leave it out to train without scores and samples.
    - path: held-out
  clip: {frames: 9, height: 64, width: 64}  # 1 + 4k frames, and sides that are multiples of 8.
  batch_size: 2              # Clips in one micro-batch.

autoencoder:
  model:                     # A small, new Wan VAE. Without `config`, it has the size of Wan 2.1.
    architecture: wan
    config: {base_dim: 16, z_dim: 16, num_res_blocks: 1}
    # To fine-tune, put this in place of those two keys, and lower optimizer.lr:
    # from: hf://Wan-AI/Wan2.1-T2V-1.3B-Diffusers/vae
  loss:
    pixel_error: l1          # l1 | l2
    kl_weight: 1e-6
    # perceptual_weight: 1   # With `lpips`. docs/autoencoders.md says where its weights come from.
  # lpips: {vgg: {from: hf://timm/vgg16.tv_in1k, heads: vgg.pth}}
  # discriminator: {start_step: 500}

optimizer:
  lr: 1e-3
  schedule: cosine           # constant | linear | cosine
  warmup_steps: 30

train:
  steps: 1000
  micro_batches: 2           # In one step, over all workers.
  seed: 1
  precision: fp32            # fp32 | bf16 | fp16
  parallel: ddp              # ddp | zero1 | zero2 | fsdp | hsdp

eval:
  every: 250                 # Steps between scores and samples of the held-out videos.

checkpoint:
  every: 250
  keep: 3                    # The newest ones; 0 keeps all.
)";

}  // namespace

const std::map<std::string, std::string_view>& SpecTemplates() {
  static const std::map<std::string, std::string_view> templates = {{"autoencoder", kAutoencoder}};
  return templates;
}

}  // namespace vtrain::vtctl
