# A LoRA for Wan 2.1's 1.3B text-to-video model, on one GPU. final/lora.safetensors loads in ComfyUI
# and in diffusers.
name: wan-lora
output: ../runs/wan-lora
data:
  train:
    - path: ../data/train.csv
  validation_split: 0.05
  clip: {frames: 33, height: 480, width: 832}
  fps: 16
  starts: 2
diffusion:
  from: hf://Wan-AI/Wan2.1-T2V-1.3B-Diffusers
  encoders:
    cache: ../runs/wan-cache
  lora:
    rank: 32
  sampling:
    prompts:
      - {text: A red fox walks through fresh snow., seed: 1}
      - {text: Waves break on a rocky shore at dusk., seed: 2}
    negative_prompt: blurry, still, overexposed
optimizer:
  lr: 1e-4
  warmup_steps: 50
  clip_norm: 1
train:
  steps: 2000
  precision: bf16
  recompute: ["*"]
eval:
  every: 250
  max_clips: 16
checkpoint:
  every: 250
