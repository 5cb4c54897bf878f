"""The HunyuanVideo VAE against diffusers, on seeded weights."""

import pytest
import torch
from diffusers import AutoencoderKLHunyuanVideo
from model_checks import (
    assert_agree,
    assert_same_distribution,
    moments,
    probe,
    seeded_video,
    seeded_weight,
)

SMALL = {"block_out_channels": [8, 12, 16, 16], "latent_channels": 3, "norm_num_groups": 4}
UNUSUAL = {
    "block_out_channels": [6, 6, 10],
    "down_block_types": ["HunyuanVideoDownBlock3D"] * 3,
    "up_block_types": ["HunyuanVideoUpBlock3D"] * 3,
    "layers_per_block": 1,
    "norm_num_groups": 2,
    "spatial_compression_ratio": 2,
    "mid_block_add_attention": False,
}


@pytest.mark.parametrize(("config", "frames"), [(SMALL, 1), (SMALL, 9), (UNUSUAL, 5)])
def test_outputs_and_every_gradient(build, tmp_path, config, frames):
    model = AutoencoderKLHunyuanVideo(**config)
    model.use_framewise_encoding = model.use_framewise_decoding = False
    weights = {name: seeded_weight(name, value.shape) for name, value in model.state_dict().items()}
    model.load_state_dict(weights)
    video = seeded_video((2, frames, 16, 24))
    ours = probe(build, tmp_path, "hunyuan", dict(model.config), weights, video)

    posterior = model.encode(video.requires_grad_().permute(0, 4, 1, 2, 3)).latent_dist
    outputs = {"encoded": posterior.parameters, "decoded": model.decode(posterior.mean).sample}
    sum(output.square().mean() for output in outputs.values()).backward()
    expected = {name: output.permute(0, 2, 3, 4, 1) for name, output in outputs.items()}
    expected |= {f"gradient/{name}": value.grad for name, value in model.named_parameters()}
    assert_agree(ours, expected | {"d_video": video.grad})


def test_a_new_model_has_diffusers_tensors_and_distributions(build, tmp_path):
    torch.manual_seed(0)
    theirs = AutoencoderKLHunyuanVideo(**SMALL).state_dict()
    ours = probe(build, tmp_path, "hunyuan", SMALL)
    assert ours.keys() == theirs.keys()
    for name, tensor in ours.items():
        assert_same_distribution(name, tensor, moments(theirs[name]))
