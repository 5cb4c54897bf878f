# DisCo's stage 2 on the TikTok dances: stage 1's weights, and a new ControlNet for the pose.
output: ../runs/disco-stage-2
resources: {workers: 8}
data:
  train: [{path: ../data/train_TiktokDance-poses-masks.yaml}]
  validation: [{path: ../data/new10val_TiktokDance-poses-masks.yaml}]
  clip: {frames: 1, height: 256, width: 256}
  min_crop_area: 0.9
  batch_size: 32
diffusion:
  from: hf://lambdalabs/sd-image-variations-diffusers
  disco:
    checkpoint: ../runs/disco-stage-1/final/disco.pt
    unfreeze: all
    # docs/scores.md says where these come from.
    # scores:
    #   lpips: {vgg: {from: hf://timm/vgg16.tv_in1k, heads: ../data/vgg.pth}}
    #   fid: ../data/fid.pt2
  image_dropout: 0.05
  sampling: {steps: 50, guidance: 1.5}
optimizer: {lr: 2e-4, beta2: 0.98, weight_decay: 1e-3, schedule: linear, warmup_ratio: 0.1}
train: {steps: 70000, seed: 42, precision: fp16, parallel: zero2}
eval: {every: 500, train_clips: 2}
checkpoint: {every: 500}
