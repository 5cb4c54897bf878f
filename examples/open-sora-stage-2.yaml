# Stage 2 of Open-Sora's Video DC-AE: stage 1's weights, and a fresh discriminator.
output: ../runs/open-sora-stage-2
resources: {workers: 8}
data:
  train: [{path: ../data/train.csv}]
  validation_split: 0.001
  clip: {frames: 32, height: 256, width: 256}
  max_fps: 24
  image_ratio: 0.2
  image_batch_size: 1
autoencoder:
  model: {from: ../runs/open-sora-stage-1/final}
  loss: {perceptual_weight: 0.5, kl_weight: 0}
  lpips:
    vgg: {from: hf://timm/vgg16.tv_in1k, heads: ../data/vgg.pth}
  discriminator:
    layers: 5
    dropout: 0.3
    weight: 0.05
    updates: simultaneous
    optimizer: {lr: 1e-4, beta2: 0.98, clip_norm: 1}
optimizer: {lr: 5e-5, beta2: 0.98, clip_norm: 1}
ema: {decay: 0.99}
train: {epochs: 100, seed: 42, precision: bf16, parallel: zero2, recompute: ['*']}
eval: {every: 3000}
checkpoint: {every: 3000, keep: 50, best_metric: val/lpips_vgg, best: min}
