# WF-VAE from scratch, at the settings of MindSpeed-MM's examples/vae.
# docs/autoencoders.md maps the script's options to these, and says where vgg.pth comes from.
output: ../runs/mindspeed-wf-vae
resources: {workers: 8}
data:
  train: [{path: ../data/videos}]
  validation_split: 0.001
  clip: {frames: 25, height: 256, width: 256}
autoencoder:
  model:
    architecture: wf_vae
    config:
      base_channels: 128
      latent_dim: 4
      encoder_energy_flow_hidden_size: 128
      decoder_energy_flow_hidden_size: 128
      connect_res_layer_num: 1
      norm_type: aelayernorm
      t_interpolation: trilinear
  # WF-VAE's own trainer adds `wavelet_weight: 0.1`, which MindSpeed-MM accepts and ignores.
  loss: {perceptual_weight: 1, kl_weight: 1e-6}
  lpips:
    vgg: {from: hf://timm/vgg16.tv_in1k, heads: ../data/vgg.pth}
  discriminator:
    layers: 4
    weight: 0.5
    updates: alternating
    optimizer: {lr: 1e-5, weight_decay: 1e-2, clip_norm: 1}
optimizer: {lr: 1e-5, weight_decay: 1e-4}
train: {epochs: 10, precision: bf16}
eval: {every: 10000}
checkpoint: {every: 10000, best_metric: val/lpips_vgg, best: min}
