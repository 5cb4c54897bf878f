output: run
data:
  train: [{path: clips}]
  fps: 30000/1001
  bucket_config:
    256px: {1: [1.0, 8], 33: [[1.0, 0.5], 2]}
    360p: {17: [0.5, 1]}
autoencoder: {model: {architecture: wan}}
train: {steps: 1}
