# ShowHowTo from DynamiCrafter's weights. A round is seven steps, of 8, 2, 3, ... 7 images.
output: ../runs/showhowto
resources: {workers: 8}
data:
  train: [{path: ../data/ShowHowToTrain}]  # prompts.json, and strips in imgseqs*/
  validation_split: 0.001
  clip: {frames: 8, height: 256, width: 256}
  min_frames: 2
  length_step: 1
  length_order: rounds
  batch_size: 2
diffusion:
  from: hf://Doubiiu/DynamiCrafter/model.ckpt
  show_how_to: {}
  sampling:
    prompts:
      - image: ../data/kitchen.jpg
        steps: [A kitchen counter., Crack two eggs into a bowl., Whisk the eggs.]
optimizer: {lr: 2e-5, weight_decay: 0.01, schedule: cosine, warmup_steps: 7000, round_steps: 7}
train: {steps: 1400000}  # 200 times 1,000 rounds.
eval: {every: 7000, max_clips: 64}
checkpoint: {every: 7000}
