# DisCo with temporal layers, on clips of 16 frames, from stage 2's weights.
output: ../runs/disco-temporal
resources: {workers: 8}
data:
  train: [{path: ../data/train_TiktokDance-poses-masks.yaml}]
  validation: [{path: ../data/new10val_TiktokDance-poses-masks.yaml}]
  clip: {frames: 16, height: 256, width: 256}
  min_crop_area: 0.9
  batch_size: 2
diffusion:
  from: hf://lambdalabs/sd-image-variations-diffusers
  disco:
    checkpoint: ../runs/disco-stage-2/final/disco.pt
    temporal: true
    # scores: {fid_vid: ../data/fid_vid.pt2, fvd: ../data/fvd.pt2}
optimizer: {lr: 1e-4, beta2: 0.98, weight_decay: 1e-3, schedule: linear, warmup_ratio: 0.1}
train: {steps: 30000, seed: 42, precision: fp16, parallel: zero2}
eval: {every: 500, max_clips: 64}
checkpoint: {every: 500}
