name: demo
output: ../runs/demo
resources:
  workers: 2
data:
  train:
    - path: ../build/footage/clips
  validation:
    - path: ../build/footage/held-out
  clip: {frames: 5, height: 64, width: 64}
autoencoder:
  model:
    architecture: wan
    config:  # A latent stands for 2 frames of 4x4 pixels; Wan 2.1's for 4 frames of 8x8.
      base_dim: 16
      z_dim: 16
      dim_mult: [1, 1]
      temperal_downsample: [true]
      num_res_blocks: 1
      is_residual: true
      patch_size: 2
optimizer:
  lr: 3e-3
  beta2: 0.95
  schedule: cosine
  warmup_steps: 30
train:
  steps: 2000
eval:
  every: 500
  samples: 3
checkpoint:
  every: 500
