# DisCo's stage 1: it learns to put pictures of people together from foreground and background.
output: ../runs/disco-stage-1
resources: {workers: 8}
data:
  train: [{path: ../data/people.yaml}]
  validation_split: 0.003
  clip: {frames: 1, height: 256, width: 256}
  crop: random
  min_crop_area: 0.5
  batch_size: 64
diffusion:
  from: hf://lambdalabs/sd-image-variations-diffusers
  disco: {stage: 1, unfreeze: transformer_blocks}
optimizer: {lr: 1e-3, beta2: 0.98, weight_decay: 1e-3, schedule: linear, warmup_ratio: 0.1}
train: {steps: 25000, micro_batches: 32, seed: 42, precision: fp16, parallel: zero2}
eval: {every: 2000, train_clips: 2}
checkpoint: {every: 2000}
