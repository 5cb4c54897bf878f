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

constexpr std::string_view kDiffusion =
    R"(# Trains a LoRA for Wan 2.1. docs/diffusion.md is the guide, and docs/job-spec.md lists every key.
# Paths are relative to this file. `--set train.steps=500` overrides a value.
name: my-lora
output: runs/my-lora         # Checkpoints, samples and the LoRA. A second run resumes the first.

resources:
  workers: 1                 # One for each GPU.

data:
  train:
    - path: clips            # a.mp4 with its caption in a.txt, or a manifest.
  validation_split: 0.05     # Held out, for a loss that can be compared from step to step.
  clip: {frames: 33, height: 480, width: 832}  # 1 + 4k frames, and sides that are multiples of 16.
  fps: 16
  starts: 2                  # Clips of each video, each of which is encoded once.

diffusion:
  from: hf://Wan-AI/Wan2.1-T2V-1.3B-Diffusers  # Or a folder with such a pipeline.
  encoders:
    cache: cache             # With it, the encoders leave the GPU before training starts.
  lora:                      # Leave it out to train the whole model.
    rank: 32
  sampling:
    prompts:
      - {text: A red fox walks through snow., seed: 1}

optimizer:
  lr: 1e-4
  warmup_steps: 50
  clip_norm: 1

train:
  steps: 2000
  precision: bf16            # fp32 | bf16 | fp16
  recompute: ["*"]           # Less memory, for about a third more time.

eval:
  every: 250                 # Steps between the held-out loss and samples.
  max_clips: 16

checkpoint:
  every: 250
)";

constexpr std::string_view kUnified =
    R"(# Fine-tunes Lance. docs/unified.md is the guide, and docs/job-spec.md lists every key.
# Paths are relative to this file. `--set train.steps=500` overrides a value.
name: my-lance
output: runs/my-lance        # Checkpoints, samples and the model. A second run resumes the first.
resources:
  workers: 4                 # One for each GPU. It must divide train.micro_batches.
data:
  train:
    - path: clips            # a.mp4 with its caption in a.txt, a manifest, or Lance's Parquet.
  validation_split: 0.05     # Held out, for losses that can be compared from step to step.
unified:
  model:
    from: hf://bytedance-research/Lance/Lance_3B_Video  # Or a Qwen2 or Qwen2.5-VL model.
  encoders:
    autoencoder: {from: hf://Wan-AI/Wan2.2-TI2V-5B-Diffusers/vae}
  tasks:                     # Each sample's is drawn by weight.
    - {kind: text_to_video, size: 640}
    - {kind: video_to_text, max_seconds: 2}
  packing: {max_tokens: 36864}  # Of one micro-batch.
  freeze: [embeddings]
  text_weight: 0.25
  flow: {shift: 4}
  sampling:
    prompts:
      - {text: A red fox walks through snow., seed: 1}
optimizer:
  lr: 1e-5
  warmup_steps: 100
  clip_norm: 1
train:
  steps: 2000
  micro_batches: 4           # Packs in one step, over all workers.
  precision: bf16            # fp32 | bf16 | fp16
  parallel: fsdp             # ddp | zero1 | zero2 | fsdp | hsdp
  recompute: ["*"]           # Less memory, for about a third more time.
eval:
  every: 250                 # Steps between the held-out losses and samples.
checkpoint:
  every: 250
)";

constexpr std::string_view kExported =
    R"(# Trains a PyTorch model of your own. docs/exported.md says how to export it.
# Paths are relative to this file. `--set train.steps=500` overrides a value.
name: my-model
output: runs/my-model        # Checkpoints and the model. A second run resumes the first.

resources:
  workers: 1                 # One for each GPU. It must divide train.micro_batches.

data:
  train:
    - path: clips            # A video, a folder, or a manifest, whose columns can be inputs.
  # validation: [{path: held-out}]  # With exported.eval_program.
  clip: {frames: 9, height: 64, width: 64}
  batch_size: 2              # Clips in one micro-batch.

exported:
  program: model.pt2         # Its forward takes `video`, and returns a dict with a scalar "loss".
  # eval_program: eval.pt2   # The same module, exported in eval mode.
  # blocks: blocks.*         # The submodules that train.recompute and fsdp work on.
  # parts:                   # Parameters with a loss and an optimiser of their own.
  #   - {name: critic, parameters: critic.*, loss: critic_loss, start_step: 500}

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

checkpoint:
  every: 250
  keep: 3                    # The newest ones; 0 keeps all.
)";

}  // namespace

const std::map<std::string, std::string_view>& SpecTemplates() {
  static const std::map<std::string, std::string_view> templates = {{"autoencoder", kAutoencoder},
                                                                    {"diffusion", kDiffusion},
                                                                    {"exported", kExported},
                                                                    {"unified", kUnified}};
  return templates;
}

}  // namespace vtrain::vtctl
