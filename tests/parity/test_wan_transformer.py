"""Wan's transformer against diffusers'."""

import json
import subprocess

import pytest
import torch
from diffusers import WanTransformer3DModel
from diffusers.loaders.single_file_utils import convert_wan_transformer_to_diffusers
from model_checks import assert_agree, assert_same_distribution, moments, noise, seeded_weight
from safetensors.torch import load_file, save_file

TEXT_TO_VIDEO = {
    "num_attention_heads": 2,
    "attention_head_dim": 16,
    "in_channels": 4,
    "out_channels": 4,
    "text_dim": 12,
    "freq_dim": 16,
    "ffn_dim": 40,
    "num_layers": 2,
}
IMAGE_TO_VIDEO = TEXT_TO_VIDEO | {"in_channels": 9, "image_dim": 20, "added_kv_proj_dim": 32}
UNUSUAL = TEXT_TO_VIDEO | {
    "patch_size": [2, 1, 3],
    "attention_head_dim": 4,
    "out_channels": None,
    "cross_attn_norm": False,
    "eps": 1e-2,
    "image_dim": 20,
}


@pytest.fixture
def probe(build, tmp_path):
    def run(verb, model, **files):
        (tmp_path / "config").write_text(model.to_json_string())
        for name, tensors in files.items():
            save_file(tensors, tmp_path / name)
        facts = subprocess.check_output([build / "tests/denoiser_probe", verb], cwd=tmp_path)
        result = {name: tensor.clone() for name, tensor in load_file(tmp_path / "result").items()}
        return result, json.loads(facts)

    return run


def seeded_model(config):
    model = WanTransformer3DModel(**config)
    model.load_state_dict({k: seeded_weight(k, v.shape) for k, v in model.state_dict().items()})
    return model


def seeded_inputs(model, batch):
    # With an image, diffusers takes the last 512 tokens for the text.
    shapes = {"latent": (4, 6, 12, model.config.in_channels), "text": (512, 12)}
    if model.config.image_dim:
        shapes["image"] = (5, 20)
    inputs = {name: noise(name, (batch, *shape)).float() for name, shape in shapes.items()}
    return inputs | {"timesteps": torch.tensor([937.5, 3.25][:batch])}


def differentiate(model, inputs):
    leaves = {k: v.clone().requires_grad_() for k, v in inputs.items() if k != "timesteps"}
    latent = leaves["latent"].movedim(-1, 1)
    prediction = model(latent, inputs["timesteps"], leaves["text"], leaves.get("image")).sample
    prediction.square().mean().backward()
    leaves |= dict(model.named_parameters())
    gradients = {f"gradient/{name}": leaf.grad for name, leaf in leaves.items()}
    return gradients | {"prediction": prediction.detach().movedim(1, -1)}


@pytest.mark.parametrize(
    ("config", "batch"),
    [
        (TEXT_TO_VIDEO, 1),
        (TEXT_TO_VIDEO, 2),
        (IMAGE_TO_VIDEO, 1),
        (IMAGE_TO_VIDEO, 2),
        (UNUSUAL, 2),
    ],
)
def test_prediction_and_gradients(probe, config, batch):
    model = seeded_model(config)
    inputs = seeded_inputs(model, batch)
    ours, _ = probe("run", model, weights=model.state_dict(), inputs=inputs)
    assert_agree(ours, differentiate(model, inputs))


@pytest.mark.parametrize("batch", [1, 2])
def test_bfloat16_is_as_accurate_as_in_diffusers(probe, batch):
    def rounded(tensors):
        return {k: v if k == "timesteps" else v.bfloat16() for k, v in tensors.items()}

    model = seeded_model(IMAGE_TO_VIDEO)
    inputs = seeded_inputs(model, batch)
    exact = differentiate(model, inputs)["prediction"]
    ours, _ = probe("run", model, weights=rounded(model.state_dict()), inputs=rounded(inputs))
    model.load_state_dict(rounded(model.state_dict()), assign=True)
    theirs = differentiate(model, rounded(inputs))["prediction"]
    assert ours["prediction"].dtype == torch.bfloat16
    assert (ours["prediction"] - exact).norm() <= 1.1 * (theirs - exact).norm()


def test_a_new_model_is_drawn_as_in_diffusers(probe):
    torch.manual_seed(0)
    model = WanTransformer3DModel(**IMAGE_TO_VIDEO)
    ours, facts = probe("initial", model)
    assert facts["config"] == json.loads(
        json.dumps({k: v for k, v in model.config.items() if not k.startswith("_")})
    )
    assert {k: v.shape for k, v in ours.items()} == {
        k: v.shape for k, v in model.named_parameters()
    }
    for name, parameter in model.named_parameters():
        assert_same_distribution(name, ours[name], moments(parameter))


def wan_names(layers):
    """The tensors of Wan's own image-to-video files."""
    outside = "patch_embedding head.head time_projection.1 time_embedding.0 time_embedding.2"
    outside += " text_embedding.0 text_embedding.2"
    affine = [*outside.split(), *(f"img_emb.proj.{i}" for i in (0, 1, 3, 4))]
    names = ["head.modulation"]
    for block in (f"blocks.{i}" for i in range(layers)):
        inside = ["norm3", "ffn.0", "ffn.2", "cross_attn.k_img", "cross_attn.v_img"]
        names += [f"{block}.modulation", f"{block}.cross_attn.norm_k_img.weight"]
        for attention in ("self_attn", "cross_attn"):
            inside += [f"{attention}.{letter}" for letter in "qkvo"]
            names += [f"{block}.{attention}.norm_{letter}.weight" for letter in "qk"]
        affine += [f"{block}.{layer}" for layer in inside]
    return names + [f"{layer}.{kind}" for layer in affine for kind in ("weight", "bias")]


@pytest.mark.parametrize("prefix", ["", "model.diffusion_model."])
def test_wans_own_names_are_read_as_diffusers_converts_them(probe, prefix):
    model = seeded_model(IMAGE_TO_VIDEO | {"num_layers": 11})
    source_of = convert_wan_transformer_to_diffusers({prefix + k: k for k in wan_names(11)})
    weights = {prefix + source_of[name]: tensor for name, tensor in model.state_dict().items()}
    ours, facts = probe("import", model, weights=weights)
    torch.testing.assert_close(ours, dict(model.state_dict()), rtol=0, atol=0)
    assert facts["linear"] == {
        name: source_of[f"{name}.weight"].removesuffix(".weight")
        for name, layer in model.named_modules()
        if isinstance(layer, torch.nn.Linear)
    }


def test_the_norm_that_diffusers_ignores_is_dropped(probe):
    model = seeded_model(IMAGE_TO_VIDEO)
    weights = model.state_dict() | {"blocks.0.attn2.norm_added_q.weight": torch.ones(32)}
    assert probe("import", model, weights=weights)[0].keys() == model.state_dict().keys()
