# Lance's unified recipe: six groups of tasks, on packs of 65,536 tokens.
output: ../runs/lance
resources: {workers: 8}
data:
  train:  # Folders of Lance's Parquet files, or any other layout.
    - {path: ../data/text2image, groups: [text_to_image]}
    - {path: ../data/text2video, groups: [video]}
    - {path: ../data/image2image, groups: [image_edit]}
    - {path: ../data/video2video, groups: [video_edit]}
    - {path: ../data/image2text, groups: [image_to_text]}
    - {path: ../data/video2text, groups: [video_to_text]}
  validation_split: 0.001
unified:
  model: {from: hf://bytedance-research/Lance/Lance_3B_Video}
  encoders:
    autoencoder: {from: hf://Wan-AI/Wan2.2-TI2V-5B-Diffusers/vae}
  tasks:
    - {kind: text_to_image, size: 768}
    - {kind: text_to_video, group: video, weight: 0.8, size: 640}
    - {kind: first_frame_to_video, group: video, weight: 0.2, size: 640}
    - {kind: image_edit, size: 768, vision_size: 672}
    - {kind: video_edit, size: 640, vision_size: 616}
    - {kind: image_to_text, vision_size: 616}
    - {kind: video_to_text, vision_size: 616, max_seconds: 2}
  packing: {max_tokens: 65536, mandatory: [understanding, generation]}
  freeze: [embeddings]
  text_weight: 0.25
  flow: {shift: 4}
  sampling:
    prompts:
      - {text: A red fox walks through snow., seed: 1}
      - {source: ../data/fox.png}
optimizer: {lr: 1e-4, beta2: 0.95, eps: 1e-15, clip_norm: 1, warmup_steps: 500}
train:
  steps: 500000
  seed: 2026
  precision: bf16
  parallel: hsdp
  shard_workers: 4
  recompute: ["*"]
eval: {every: 1000, max_clips: 64}
checkpoint: {every: 200}
