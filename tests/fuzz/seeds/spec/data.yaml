output: run
data:
  train:
    - &first {path: a.csv,  media_column: v, caption_column: c, base: ~/b}
    - {path: frames, weight: 2, layout: frames, frames_fps: 12}
  validation: [*first]
  clip: {frames: 5, height: 16, width: 16}
autoencoder: {model: {architecture: wan, config: {dim_mult: [1, 2], a: {b: ~}}}}
optimizer: {lr: 1e-3, schedule: cosine, freeze: [encoder.*]}
train: {steps: 0x10}
