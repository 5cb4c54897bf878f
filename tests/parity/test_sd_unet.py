"""Stable Diffusion's UNet and ControlNets against diffusers'."""

import json

import pytest
import torch
from diffusers import ControlNetModel, UNet2DConditionModel
from model_checks import assert_agree, assert_same_distribution, moments, seeded_weight
from unet_checks import SCALES, Probe, seeded_inputs

SMALL = {
    "block_out_channels": [8, 16, 16],
    "down_block_types": ["CrossAttnDownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"],
    "up_block_types": ["UpBlock2D", "UpBlock2D", "CrossAttnUpBlock2D"],
    "layers_per_block": 1,
    "attention_head_dim": 2,
    "cross_attention_dim": 6,
    "norm_num_groups": 2,
}
UNUSUAL = SMALL | {"in_channels": 9, "out_channels": 5, "layers_per_block": 2, "norm_eps": 1e-2}
# The keys that diffusers wrote when Stable Diffusion 1 and Image Variations were published.
OLD_FILE = {
    "_class_name": "UNet2DConditionModel",
    "_diffusers_version": "0.9.0",
    "act_fn": "silu",
    "attention_head_dim": 8,
    "block_out_channels": [320, 640, 1280, 1280],
    "center_input_sample": False,
    "cross_attention_dim": 768,
    "down_block_types": 3 * ["CrossAttnDownBlock2D"] + ["DownBlock2D"],
    "downsample_padding": 1,
    "dual_cross_attention": False,
    "flip_sin_to_cos": True,
    "freq_shift": 0,
    "in_channels": 4,
    "layers_per_block": 2,
    "mid_block_scale_factor": 1,
    "norm_eps": 1e-05,
    "norm_num_groups": 32,
    "num_class_embeds": None,
    "only_cross_attention": False,
    "out_channels": 4,
    "sample_size": 64,
    "up_block_types": ["UpBlock2D"] + 3 * ["CrossAttnUpBlock2D"],
    "use_linear_projection": False,
}


@pytest.fixture
def probe(build, tmp_path):
    return Probe(build, tmp_path)


def networks(config, controls=()):
    """diffusers lacks DisCo's latent embedder, which is one more convolution like `conv_in`."""
    unet = UNet2DConditionModel.from_config(config)
    nets = torch.nn.ModuleDict({"unet": unet})
    for name in controls:
        nets[name] = ControlNetModel.from_unet(unet, load_weights_from_unet=False)
    configs = {name: json.loads(net.to_json_string()) for name, net in nets.items()}
    if "background" in controls:
        embedder = nets["background"].controlnet_cond_embedding = torch.nn.Sequential()
        embedder.conv_in = torch.nn.Conv2d(4, unet.conv_in.out_channels, 3, padding=1)
        configs["background"]["use_sd_vae"] = True
    return nets, configs


def seed(nets):
    weights = {name: seeded_weight(name, value.shape) for name, value in nets.state_dict().items()}
    nets.load_state_dict(weights)
    return weights


def differentiate(nets, inputs):
    """diffusers takes each frame as an image of its own."""
    leaves = {k: v.clone().requires_grad_() for k, v in inputs.items() if k != "timesteps"}
    clips, frames = inputs["latent"].shape[:2]
    flat = {k: v.expand(clips, frames, *v.shape[2:]).flatten(0, 1) for k, v in leaves.items()}
    timesteps = inputs["timesteps"].repeat_interleave(frames)
    shared = (flat["latent"].movedim(-1, 1), timesteps, flat["context"])
    each = [
        nets[name](*shared, flat[name].movedim(-1, 1), scale, return_dict=False)
        for name, scale in SCALES.items()
        if name in nets
    ]
    down = [sum(parts) for parts in zip(*(skips for skips, _ in each), strict=True)]
    prediction = nets["unet"](
        *shared,
        down_block_additional_residuals=down or None,
        mid_block_additional_residual=sum(middle for _, middle in each) if each else None,
    ).sample
    prediction.square().mean().backward()
    leaves |= dict(nets.named_parameters())
    gradients = {f"gradient/{name}": leaf.grad for name, leaf in leaves.items()}
    return gradients | {"prediction": prediction.movedim(1, -1).unflatten(0, (clips, frames))}


IMAGES = {"latent": (2, 1, 8, 4, 4), "timesteps": [937.0, 3.0], "context": (2, 1, 5, 6)}
HINTS = {"pose": (2, 1, 64, 32, 3), "background": (2, 1, 8, 4, 4)}


@pytest.mark.parametrize(
    ("config", "shapes"),
    [
        (SMALL, IMAGES | HINTS),
        (SMALL, IMAGES | {"latent": (2, 3, 8, 4, 4), "pose": (2, 3, 64, 32, 3)}),
        (UNUSUAL, IMAGES | {"latent": (2, 2, 7, 10, 9), "context": (2, 2, 5, 6)}),
    ],
    ids=["two ControlNets", "frames that share a context", "odd sizes"],
)
def test_prediction_and_every_gradient(probe, config, shapes):
    nets, configs = networks(config, shapes.keys() & SCALES.keys())
    inputs = seeded_inputs(shapes)
    ours = probe.tensors("run", configs, weights=seed(nets), inputs=inputs)
    exact = differentiate(nets.double(), {name: value.double() for name, value in inputs.items()})
    assert_agree(ours, exact)


def test_bfloat16_is_as_accurate_as_in_diffusers(probe):
    nets, configs = networks(SMALL, SCALES)
    weights = {name: value.bfloat16() for name, value in seed(nets).items()}
    inputs = seeded_inputs(IMAGES | HINTS)
    narrow = {
        name: value.bfloat16() if value.dim() > 1 else value for name, value in inputs.items()
    }
    exact = differentiate(nets, inputs)
    nets.zero_grad()
    ours = probe.tensors("run", configs, weights=weights, inputs=narrow)
    theirs = differentiate(nets.bfloat16(), narrow)

    def error(results):
        return sum((results[name] - value).norm() / value.norm() for name, value in exact.items())

    assert ours["prediction"].dtype == torch.bfloat16
    assert error(ours) < 1.5 * error(theirs)


def test_a_new_model_has_the_distributions_of_diffusers(probe):
    torch.manual_seed(0)
    nets, configs = networks(SMALL, SCALES)
    ours = probe.tensors("initial", configs)
    for name, value in nets.state_dict().items():
        assert_same_distribution(name, ours[name], moments(value))
        assert ours[name].any() == value.any(), name


def test_controlnets_start_from_the_unet(probe):
    nets, configs = networks(SMALL, SCALES)
    unet = seed(nets["unet"])
    ours = probe.tensors("copy", configs, weights=unet)
    new = probe.tensors("initial", configs)
    theirs = ControlNetModel.from_unet(nets["unet"]).state_dict()
    assert ours.keys() == {name for name in new if not name.startswith("unet.")}
    for name, value in ours.items():
        network, inner = name.split(".", 1)
        if not inner.startswith("controlnet_"):
            assert torch.equal(value, theirs[inner]), name
        elif network == "background" and "cond_embedding" in inner:
            assert torch.equal(value, unet[inner.split(".", 1)[1]]), name
        else:
            assert value.any() == theirs[inner].any(), name


def test_old_and_new_config_files_give_the_published_tensors(probe):
    with torch.device("meta"):
        nets, configs = networks(OLD_FILE, ["pose"])
    shapes = {name: list(value.shape) for name, value in nets.state_dict().items()}
    facts = probe.describe(configs)
    assert facts["shapes"] == shapes
    assert nets["unet"].num_parameters() == 859_520_964
    assert nets["pose"].num_parameters() == 361_279_120
    assert probe.describe(configs | {"unet": OLD_FILE}) == facts
    assert probe.describe(facts["configs"]) == facts
    for name, written in facts["configs"].items():
        assert written.items() <= configs[name].items()
