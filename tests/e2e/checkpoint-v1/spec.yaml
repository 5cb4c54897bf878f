name: "run"
output: "/tmp/example/run"
resources:
  workers: 2
  threads: 0
data:
  train:
    - path: "/tmp/example/clips"
  clip:
    frames: 1
    height: 8
    width: 8
  batch_size: 1
  cache_megabytes: 256
optimizer:
  lr: 1.0e-04
  beta1: 0.9
  beta2: 0.999
  eps: 1.0e-08
  weight_decay: 0
  clip_norm: 0
  schedule: constant
  warmup_steps: 0
  warmup_ratio: 0
  min_lr: 0
  offload: false
train:
  steps: 2
  micro_batches: 2
  seed: 0
  precision: fp32
  parallel: fsdp
  reduce_precision: fp32
  tf32: false
  max_skipped_steps: 8
  max_rollbacks: 3
  check_replicas_every: 500
eval:
  every: 1000
  max_clips: 256
  samples: 4
checkpoint:
  every: 1000
  keep: 3
  best: max
ema:
  decay: 0.5
  start_step: 0
  evaluated: ema
  exported: ema
resume_from:
  {}
profile:
  first_step: 1
  steps: 0
autoencoder:
  model:
    architecture: "wan"
    config:
      attn_scales: []
      base_dim: 2
      decoder_base_dim: 2
      dim_mult: [1]
      dropout: 0
      in_channels: 3
      is_residual: false
      latents_mean: [0]
      latents_std: [1]
      num_res_blocks: 1
      out_channels: 3
      patch_size: null
      scale_factor_spatial: 1
      scale_factor_temporal: 1
      temperal_downsample: []
      z_dim: 1
  loss:
    pixel_error: l1
    logvar: 0
    kl_weight: 1.0e-06
    perceptual_weight: 0
