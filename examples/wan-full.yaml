# A full fine-tune of Wan 2.1's 14B image-to-video model, sharded over eight GPUs.
name: wan-full
output: ../runs/wan-full
resources:
  workers: 8
data:
  train:
    - path: ../data/train.csv
  validation_split: 0.01
  clip: {frames: 49, height: 480, width: 832}
  fps: 16
  starts: 1
diffusion:
  from: hf://Wan-AI/Wan2.1-I2V-14B-480P-Diffusers
  encoders:
    cache: ../runs/wan-cache
  sampling:
    prompts:
      - {text: The fox turns its head and walks away., image: ../data/fox.png, seed: 1}
optimizer:
  lr: 1e-5
  weight_decay: 0.01
  schedule: cosine
  warmup_steps: 100
  clip_norm: 1
train:
  steps: 5000
  micro_batches: 16
  precision: bf16
  parallel: fsdp
  recompute: ["*"]
eval:
  every: 500
  max_clips: 32
checkpoint:
  every: 250
  best_metric: val/loss
  best: min
