# Stage 1 of Open-Sora's Video DC-AE, from scratch, at the settings of its configs/vae/train.
# docs/autoencoders.md maps the script's options to these, and says where vgg.pth comes from.
output: ../runs/open-sora-stage-1
resources: {workers: 8}
data:
  train: [{path: ../data/train.csv}]
  validation_split: 0.001
  clip: {frames: 32, height: 256, width: 256}
  max_fps: 24
  image_ratio: 0.2
  image_batch_size: 1
autoencoder:
  model: {architecture: dc_ae}
  loss: {perceptual_weight: 0.5, kl_weight: 0}
  lpips:
    vgg: {from: hf://timm/vgg16.tv_in1k, heads: ../data/vgg.pth}
optimizer: {lr: 5e-5, beta2: 0.98, clip_norm: 1}
ema: {decay: 0.99}
train: {epochs: 100, seed: 42, precision: bf16, parallel: zero2}
eval: {every: 3000}
checkpoint: {every: 3000, keep: 50, best_metric: val/psnr}
