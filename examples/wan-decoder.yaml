# Fine-tunes the decoder of Wan 2.1's VAE on your footage. The encoder stays as it is, so the result
# takes the original's place under any Wan 2.1 transformer or LoRA.
# docs/autoencoders.md says where vgg.pth comes from.
output: ../runs/wan-decoder
data:
  train: [{path: ../data/videos}]
  validation_split: 0.02
  clip: {frames: 17, height: 256, width: 256}
  crop: random
autoencoder:
  model: {from: hf://Wan-AI/Wan2.1-T2V-1.3B-Diffusers/vae}
  freeze_encoder: true
  loss: {perceptual_weight: 1, kl_weight: 0}
  lpips:
    vgg: {from: hf://timm/vgg16.tv_in1k, heads: ../data/vgg.pth}
  discriminator:
    weight: 0.1
    generator_start_step: 1000  # A new discriminator has nothing to teach a trained decoder yet.
    optimizer: {lr: 1e-4, clip_norm: 1}
optimizer: {lr: 1e-5, warmup_steps: 100, clip_norm: 1}
ema: {decay: 0.999}
train: {steps: 20000, micro_batches: 4, precision: bf16, recompute: [decoder.*]}
eval: {every: 1000}
checkpoint: {best_metric: val/lpips_vgg, best: min}
