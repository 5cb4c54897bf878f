"""CLIP's text tower, its projected vision tower, and OpenCLIP's tensor names."""

import json
import subprocess

import pytest
import torch
import transformers
from diffusers.loaders.single_file_utils import convert_open_clip_checkpoint
from model_checks import noise
from test_encoders import CLIP, assert_parity, probe, publish, token_ids
from torch.nn import functional

TEXT = {name: size for name, size in CLIP.items() if name not in ("image_size", "patch_size")}
TEXT |= {"vocab_size": 50, "max_position_embeddings": 20, "bos_token_id": 1, "eos_token_id": 2}


def whole_model():
    config = transformers.CLIPConfig(vision_config=CLIP, text_config=TEXT, projection_dim=24)
    return transformers.CLIPModel(config)


@pytest.mark.parametrize(
    ("kind", "changes", "length", "skipped"),
    [
        ("CLIPTextModel", {"layer_norm_eps": 0.1}, 20, 0),
        ("CLIPTextModelWithProjection", {"hidden_act": "gelu"}, 7, 1),
        ("CLIPModel", {}, 20, 2),
    ],
)
def test_text_agrees(build, tmp_path, kind, changes, length, skipped):
    config = transformers.CLIPTextConfig(**TEXT, **changes)
    model = whole_model() if kind == "CLIPModel" else getattr(transformers, kind)(config)
    tower = getattr(publish(model, tmp_path), "text_model", model)
    ids = token_ids(length)
    result = tower(ids, output_hidden_states=True)
    earlier = result.hidden_states[-1 - skipped]
    output = tower.final_layer_norm(earlier) if skipped else result.last_hidden_state
    inputs = {"ids": ids, "skipped": torch.tensor(skipped)}
    assert_parity(build, tmp_path, "clip_text", tower, inputs, output)
    rounded = probe(build, tmp_path, inputs, "clip_text", "bfloat16")["output"]
    assert rounded.dtype == torch.bfloat16
    assert (rounded - output).norm() <= 0.03 * output.norm()


@pytest.mark.parametrize("whole", [False, True])
def test_projected_tokens_and_the_pooled_embedding_agree(build, tmp_path, whole):
    config = transformers.CLIPVisionConfig(**CLIP, projection_dim=10, layer_norm_eps=0.1)
    model = whole_model() if whole else transformers.CLIPVisionModelWithProjection(config)
    tower = publish(model, tmp_path).vision_model
    pixels = noise("pixels", (2, 12, 12, 3)).float()
    result = tower(pixels.permute(0, 3, 1, 2))
    tokens = [result.pooler_output[:, None], tower.post_layernorm(result.last_hidden_state)]
    output = model.visual_projection(torch.cat(tokens, 1))
    assert_parity(build, tmp_path, "clip_projected", model, {"pixels": pixels}, output, prefix="")


@pytest.mark.parametrize(
    ("architecture", "kind", "width", "layers", "others", "count"),
    [
        ("clip_text", "CLIPTextModel", 768, 12, {"num_attention_heads": 12}, 123_060_480),
        ("clip_text", "CLIPTextModel", 1024, 24, {"num_attention_heads": 16}, 352_984_064),
        (
            "clip_projected",
            "CLIPVisionModelWithProjection",
            1024,
            24,
            {"num_attention_heads": 16, "patch_size": 14, "projection_dim": 768},
            303_966_208,
        ),
    ],
    ids=["text of L", "text of H", "vision of L"],
)
def test_tensors_at_published_sizes(
    build, tmp_path, architecture, kind, width, layers, others, count
):
    make = getattr(transformers, kind)
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": layers}
    with torch.device("meta"):
        model = make(make.config_class(**sizes, **others))
    model.config.to_json_file(tmp_path / "config", use_diff=False)
    command = [build / "tests/encoder_probe", architecture, "shapes"]
    theirs = {name: list(tensor.shape) for name, tensor in model.named_parameters()}
    assert json.loads(subprocess.check_output(command, cwd=tmp_path)) == theirs
    assert model.num_parameters() == count


def open_clips_image_embedding(tensors, pixels):
    """What OpenCLIP computes from its tensors. It takes each out, to show that none is left."""

    def take(name):
        return tensors.pop(f"visual.{name}")

    def affine(name):
        return take(f"{name}.weight"), take(f"{name}.bias")

    def norm(name, x):
        return functional.layer_norm(x, x.shape[-1:], *affine(name))

    x = functional.conv2d(pixels, take("conv1.weight"), stride=CLIP["patch_size"])[0].flatten(1).T
    x = norm("ln_pre", torch.cat([take("class_embedding")[None], x]) + take("positional_embedding"))
    attention = torch.nn.MultiheadAttention(CLIP["hidden_size"], CLIP["num_attention_heads"])
    for i in range(CLIP["num_hidden_layers"]):
        layer = f"transformer.resblocks.{i}"
        attention.load_state_dict(
            {key: take(f"{layer}.attn.{key}") for key in attention.state_dict()}
        )
        x = x + attention(*[norm(f"{layer}.ln_1", x)] * 3)[0]
        wide = functional.linear(norm(f"{layer}.ln_2", x), *affine(f"{layer}.mlp.c_fc"))
        x = x + functional.linear(wide * (1.702 * wide).sigmoid(), *affine(f"{layer}.mlp.c_proj"))
    return norm("ln_post", x[:1]) @ take("proj")


def test_to_open_clips_names_and_back(build, tmp_path):
    model = publish(whole_model(), tmp_path)
    own = model.state_dict()
    tensors = probe(build, tmp_path, own, "open_clip", "to")
    back = probe(build, tmp_path, tensors, "open_clip", "from")
    torch.testing.assert_close(back, dict(own), rtol=0, atol=0)

    pixels = noise("pixels", (1, 3, 12, 12)).float()
    expected = model.visual_projection(model.vision_model(pixels).pooler_output)
    torch.testing.assert_close(open_clips_image_embedding(tensors, pixels), expected)

    assert tensors.pop("logit_scale") == own["logit_scale"]
    text = {name: tensor for name, tensor in own.items() if name.startswith("text_")}
    assert len(tensors) == len(text) - 4 * TEXT["num_hidden_layers"]
    converted = convert_open_clip_checkpoint(model.text_model, tensors, prefix="")
    torch.testing.assert_close(converted, text, rtol=0, atol=0)
