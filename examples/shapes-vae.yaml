# The first half of `./dev demo shapes`: a tiny autoencoder for shapes.yaml.
name: shapes-vae
output: ../runs/shapes-vae
resources:
  workers: 2
data:
  train:
    - path: ../build/shapes
  validation_split: 0.05
  clip: {frames: 5, height: 32, width: 32}
  batch_size: 2
autoencoder:
  model:
    architecture: wan
    config:  # A latent stands for 2 frames of 4x4 pixels.
      base_dim: 16
      z_dim: 8
      dim_mult: [1, 1]
      temperal_downsample: [true]
      num_res_blocks: 1
      is_residual: true
      patch_size: 2
  loss: {pixel_error: l2}
optimizer:
  lr: 3e-3
  beta2: 0.95
  schedule: cosine
  warmup_steps: 30
train:
  steps: 1000
