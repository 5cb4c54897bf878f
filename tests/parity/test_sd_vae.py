"""Stable Diffusion's VAE against diffusers, on seeded weights."""

import json
import subprocess

import pytest
import torch
from diffusers import AutoencoderKL
from diffusers.loaders.single_file_utils import convert_ldm_vae_checkpoint
from model_checks import (
    assert_agree,
    assert_same_distribution,
    moments,
    probe,
    seeded_video,
    seeded_weight,
)
from safetensors.torch import load_file


def create(widths, **changes):
    return AutoencoderKL(
        block_out_channels=widths,
        down_block_types=["DownEncoderBlock2D"] * len(widths),
        up_block_types=["UpDecoderBlock2D"] * len(widths),
        **{"layers_per_block": 2, "norm_num_groups": 4} | changes,
    )


def seeded_weights(model):
    return {name: seeded_weight(name, value.shape) for name, value in model.state_dict().items()}


@pytest.mark.parametrize(
    ("widths", "changes", "frames"),
    [
        ([8, 12, 16, 16], {}, 3),
        ([8], {"layers_per_block": 1, "latent_channels": 3, "use_quant_conv": False}, 1),
        (
            [6, 10],
            {"norm_num_groups": 2, "mid_block_add_attention": False, "use_post_quant_conv": False}
            | {"shift_factor": 0.1, "sample_size": [16, 24]},
            2,
        ),
    ],
)
def test_outputs_and_every_gradient(build, tmp_path, widths, changes, frames):
    model = create(widths, **changes)
    weights = seeded_weights(model)
    model.load_state_dict(weights)
    video = seeded_video((2, frames, 16, 24))
    ours = probe(build, tmp_path, "sd_vae", dict(model.config), weights, video)

    posterior = model.encode(video.requires_grad_().flatten(0, 1).permute(0, 3, 1, 2)).latent_dist
    images = {"encoded": posterior.parameters, "decoded": model.decode(posterior.mean).sample}
    sum(image.square().mean() for image in images.values()).backward()
    expected = {f"gradient/{name}": value.grad for name, value in model.named_parameters()}
    for name, image in images.items():
        expected[name] = image.permute(0, 2, 3, 1).unflatten(0, (2, frames))
    assert_agree(ours, expected | {"d_video": video.grad})


def test_other_spellings_of_the_tensors(build, tmp_path):
    model = create([8, 12, 16])
    weights = seeded_weights(model)

    def run(tensors):
        video = seeded_video((1, 1, 8, 8))
        return probe(build, tmp_path, "sd_vae", dict(model.config), tensors, video)

    expected = run(weights)
    subprocess.run([build / "tests/model_probe", "sd_vae", "ldm"], cwd=tmp_path, check=True)
    ldm = {name: tensor.clone() for name, tensor in load_file(tmp_path / "result").items()}
    assert len(ldm) == len(weights)
    assert ldm["decoder.mid.attn_1.proj_out.weight"].shape == (16, 16, 1, 1)
    assert ldm["decoder.up.0.block.0.nin_shortcut.weight"].shape == (8, 12, 1, 1)
    whole = {f"first_stage_model.{name}": tensor for name, tensor in ldm.items()}
    converted = convert_ldm_vae_checkpoint(whole, model.config)
    torch.testing.assert_close(converted, weights, rtol=0, atol=0)

    old = weights
    for now, then in {"q.": "query.", "k.": "key.", "v.": "value.", "out.0.": "proj_attn."}.items():
        old = {name.replace(f"to_{now}", then): tensor for name, tensor in old.items()}
    assert len(old.keys() - weights.keys()) == 16
    for tensors in (
        old,
        ldm | {"loss.logvar": torch.zeros(()), "model_ema.decay": torch.ones(())},
        whole | {"model.diffusion_model.out.0.bias": torch.zeros(3)},
    ):
        torch.testing.assert_close(run(tensors), expected)


def test_the_default_has_the_tensors_of_stable_diffusions(build, tmp_path):
    with torch.device("meta"):
        theirs = create([128, 256, 512, 512], norm_num_groups=32).state_dict()
    (tmp_path / "config").write_text("{}")
    ours = subprocess.check_output([build / "tests/model_probe", "sd_vae", "shapes"], cwd=tmp_path)
    assert json.loads(ours) == {name: list(tensor.shape) for name, tensor in theirs.items()}


def test_a_new_model_has_diffusers_distributions(build, tmp_path):
    torch.manual_seed(0)
    model = create([8, 16])
    ours = probe(build, tmp_path, "sd_vae", dict(model.config))
    for name, tensor in model.state_dict().items():
        assert_same_distribution(name, ours[name], moments(tensor))
