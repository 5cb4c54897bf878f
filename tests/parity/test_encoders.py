"""T5, UMT5 and CLIP's vision tower, against transformers."""

import json
import shutil
import subprocess

import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from model_checks import TOLERANCE, noise, seeded_weight
from PIL import Image
from safetensors.torch import load_file, save_file

T5 = {"vocab_size": 50, "d_model": 24, "d_kv": 8, "d_ff": 40, "num_layers": 3, "num_heads": 4}
CLIP = {
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "image_size": 12,
    "patch_size": 4,
}


def probe(build, folder, inputs, *arguments):
    save_file({name: tensor.contiguous() for name, tensor in inputs.items()}, folder / "inputs")
    subprocess.run([build / "tests/encoder_probe", *arguments], cwd=folder, check=True)
    return {name: tensor.clone() for name, tensor in load_file(folder / "result").items()}


def publish(model, folder):
    """Gives every tensor random values, and saves the model as transformers does."""
    for name, parameter in model.named_parameters():
        parameter.data = seeded_weight(name, parameter.shape)
        if name.endswith(".q.weight"):  # T5 leaves the scaling of its scores to these.
            parameter.data /= T5["d_kv"] ** 0.5
    model.save_pretrained(folder)
    (folder / "config.json").rename(folder / "config")
    (folder / "model.safetensors").rename(folder / "weights")
    return model.eval()


def assert_parity(build, folder, architecture, model, inputs, output, prefix="vision_model."):
    direction = noise("direction", output.shape).float()
    output.backward(direction)
    expected = {"output": output} | {
        "gradient/" + name.removeprefix(prefix): parameter.grad
        for name, parameter in model.named_parameters()
        if parameter.grad is not None
    }
    actual = probe(build, folder, inputs | {"direction": direction}, architecture, "float")
    assert actual.keys() == expected.keys()
    for name, wanted in expected.items():
        # Softmax cancels a key's bias, whose gradient is therefore only rounding error.
        scale = expected[name.replace("k_proj.bias", "q_proj.bias")].abs().max()
        assert actual[name].shape == wanted.shape, name
        assert (actual[name] - wanted).abs().max() <= TOLERANCE * scale, name


def token_ids(length):
    return torch.randint(T5["vocab_size"], (2, length), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("kind", "changes", "length"),
    [
        ("T5EncoderModel", {}, 150),
        ("T5ForConditionalGeneration", {"feed_forward_proj": "gated-gelu"}, 9),
        ("MT5EncoderModel", {"feed_forward_proj": "gated-silu", "layer_norm_epsilon": 0.1}, 9),
        ("UMT5EncoderModel", {}, 150),
        (
            "UMT5ForConditionalGeneration",
            {"relative_attention_num_buckets": 10, "relative_attention_max_distance": 20},
            30,
        ),
    ],
)
def test_text_encoder_agrees(build, tmp_path, kind, changes, length):
    make = getattr(transformers, kind)
    model = publish(make(make.config_class(**T5, **changes)), tmp_path)
    ids = token_ids(length)
    output = model.encoder(ids).last_hidden_state
    architecture = "umt5" if kind.startswith("UMT5") else "t5"
    assert_parity(build, tmp_path, architecture, model, {"ids": ids}, output)


def test_bf16_text_encoder_is_as_close_as_that_of_transformers(build, tmp_path):
    model = publish(transformers.UMT5EncoderModel(transformers.UMT5Config(**T5)), tmp_path)
    ids = token_ids(40)
    exact = model(ids).last_hidden_state
    theirs = model.bfloat16()(ids).last_hidden_state
    ours = probe(build, tmp_path, {"ids": ids}, "umt5", "bfloat16")["output"]
    assert ours.dtype == torch.bfloat16
    assert (ours - exact).norm() <= 1.5 * (theirs - exact).norm()


def test_published_t5_gives_the_embeddings_of_a_padded_caption(build, tmp_path):
    name = "google-t5/t5-small"
    shutil.copy(hf_hub_download(name, "config.json"), tmp_path / "config")
    (tmp_path / "weights").symlink_to(hf_hub_download(name, "model.safetensors"))
    caption = "A red fox trots through fresh snow at dawn, filmed from a low angle. " * 8
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    padded = tokenizer(caption, padding="max_length", max_length=200, return_tensors="pt")
    length = padded.attention_mask.sum()
    with torch.no_grad():
        expected = transformers.T5EncoderModel.from_pretrained(name)(**padded)[0][:, :length]
    actual = probe(build, tmp_path, {"ids": padded.input_ids[:, :length]}, "t5", "float")["output"]
    assert (actual - expected).abs().max() <= TOLERANCE * expected.abs().max()


@pytest.mark.parametrize(
    ("kind", "changes", "skipped"),
    [
        ("CLIPVisionModel", {"layer_norm_eps": 0.1}, 0),
        ("CLIPVisionModelWithProjection", {"hidden_act": "gelu"}, 1),
        ("CLIPModel", {}, 2),
    ],
)
def test_image_encoder_agrees(build, tmp_path, kind, changes, skipped):
    config = transformers.CLIPVisionConfig(**CLIP, **changes)
    if kind == "CLIPModel":
        text = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
        config = transformers.CLIPConfig(vision_config=CLIP, text_config=text)
    model = publish(getattr(transformers, kind)(config), tmp_path)
    pixels = noise("pixels", (2, 12, 12, 3)).float()
    tower = getattr(model, "vision_model", model)
    states = tower(pixels.permute(0, 3, 1, 2), output_hidden_states=True).hidden_states
    inputs = {"pixels": pixels, "skipped": torch.tensor(skipped)}
    assert_parity(build, tmp_path, "clip", model, inputs, states[-1 - skipped])
    rounded = probe(build, tmp_path, inputs, "clip", "bfloat16")["output"]
    assert rounded.dtype == torch.bfloat16
    assert (rounded - states[-1 - skipped]).norm() <= 0.03 * states[-1 - skipped].norm()


@pytest.mark.parametrize(
    ("architecture", "kind", "sizes", "count"),
    [
        (
            "umt5",
            "UMT5EncoderModel",
            {"vocab_size": 256384, "d_model": 4096, "d_ff": 10240}
            | {"num_layers": 24, "num_heads": 64},
            5_680_910_336,
        ),
        (
            "clip",
            "CLIPVisionModel",
            {"hidden_size": 1280, "intermediate_size": 5120, "patch_size": 14}
            | {"num_hidden_layers": 32, "num_attention_heads": 16},
            630_763_520,
        ),
    ],
)
def test_parameter_count_at_wans_size(build, tmp_path, architecture, kind, sizes, count):
    make = getattr(transformers, kind)
    with torch.device("meta"):
        model = make(make.config_class(**sizes))
    model.config.to_json_file(tmp_path / "config", use_diff=False)
    command = [build / "tests/encoder_probe", architecture, "count"]
    theirs = sum(p.numel() for name, p in model.named_parameters() if "post_layernorm" not in name)
    assert int(subprocess.check_output(command, cwd=tmp_path)) == theirs == count


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"size": {"height": 224, "width": 224}, "do_center_crop": False},
        {"size": 40, "crop_size": 33, "image_mean": [0.1, 0.2, 0.3], "image_std": [1, 2, 3]},
        {"size": {"height": 30, "width": 45}, "crop_size": 28, "do_rescale": False},
        {"size": 32, "crop_size": 32, "resample": 2, "do_normalize": False},
    ],
    ids=["default", "wan", "numbers", "stretched", "bilinear"],
)
@pytest.mark.parametrize("saved", [False, True], ids=["given", "saved"])
def test_preprocessor_agrees(build, tmp_path, real_clips, settings, saved):
    processor = transformers.CLIPImageProcessor(**settings)
    (tmp_path / "config").write_text(processor.to_json_string() if saved else json.dumps(settings))
    generator = torch.Generator().manual_seed(0)
    images = {"real": real_clips(1, 1, 144, 176)[0, 0]} | {
        str(size): torch.randint(256, (*size, 3), dtype=torch.uint8, generator=generator)
        for size in [(480, 832), (301, 97), (224, 224), (224, 227), (5, 8)]
    }
    actual = probe(build, tmp_path, images, "preprocess")
    for name, image in images.items():
        expected = processor(images=Image.fromarray(image.numpy()), return_tensors="pt")
        torch.testing.assert_close(actual[name], expected.pixel_values.permute(0, 2, 3, 1).float())
