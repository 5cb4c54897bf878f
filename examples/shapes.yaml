# The second half of `./dev demo shapes`: a tiny text-to-video model, from scratch, on two cores.
name: shapes
output: ../runs/shapes
resources:
  workers: 2
data:
  train:
    - path: ../build/shapes
  validation_split: 0.05
  clip: {frames: 9, height: 32, width: 32}
  batch_size: 4
diffusion:
  denoiser:
    architecture: wan_transformer
    config:
      num_layers: 3
      num_attention_heads: 4
      attention_head_dim: 24
      ffn_dim: 192
      freq_dim: 64
      in_channels: 8  # The autoencoder's z_dim.
      out_channels: 8
      text_dim: 512   # The text encoder's width.
  encoders:
    autoencoder: {from: ../runs/shapes-vae/final}
    text: {from: hf://google-t5/t5-small}
    text_tokens: 8
    cache: ../runs/shapes-cache
  flow: {shift: 3}
  sampling:
    prompts:
      - {text: a red square moves left, seed: 1}
      - {text: a blue square moves right, seed: 2}
    steps: 20
    guidance: 3
    fps: 8
optimizer:
  lr: 2e-3
  beta2: 0.95
  schedule: cosine
  warmup_steps: 50
  clip_norm: 1
train:
  steps: 2000
eval:
  every: 500
