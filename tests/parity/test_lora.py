"""Adapters on a Wan transformer, against PEFT and through diffusers' own loaders."""

import copy
import json
import subprocess
from types import SimpleNamespace

import pytest
import torch
from diffusers import WanImageToVideoPipeline, WanPipeline, WanTransformer3DModel
from model_checks import TOLERANCE, noise, seeded_weight
from peft import LoraConfig
from safetensors.torch import load_file, save_file

RANK, ALPHA = 4, 1.5
TEXT = {
    "num_attention_heads": 2,
    "attention_head_dim": 12,
    "in_channels": 4,
    "out_channels": 4,
    "text_dim": 10,
    "freq_dim": 8,
    "ffn_dim": 20,
    "num_layers": 3,
    "rope_max_seq_len": 16,
}
IMAGE = TEXT | {"in_channels": 12, "image_dim": 6, "added_kv_proj_dim": 24}
OUTSIDE = ["condition_embedder.*", "proj_out"]
# The model, the patterns, and how many layers they choose.
CASES = {
    "default": (TEXT, [], 30),
    "some layers": (TEXT, ["*.to_q", "*.attn1.to_out.0"], 9),
    "one block": (TEXT, ["blocks.1.*"], 10),
    "outside blocks": (TEXT, OUTSIDE, 6),
    "image, default": (IMAGE, [], 36),
    "image, text layers": (IMAGE, ["blocks.2.attn2.to_k", "blocks.0.ffn.*"], 3),
    "image, keys alone": (IMAGE, ["blocks.[01].attn2.add_k_proj", "blocks.0.attn2.to_k"], 3),
    "image, everything": (IMAGE, ["*"], 44),
}


def assert_close(actual, expected):
    assert (actual - expected).abs().max() <= TOLERANCE * expected.abs().max()


def predict(model, inputs):
    latent = inputs["latent"].permute(0, 4, 1, 2, 3)
    output = model(latent, inputs["timesteps"], inputs["text"], inputs.get("image"))
    return output.sample.permute(0, 2, 3, 4, 1)


@pytest.fixture(scope="module", params=CASES)
def case(request, build, tmp_path_factory):
    config, patterns, count = CASES[request.param]
    folder = tmp_path_factory.mktemp("lora")
    base = WanTransformer3DModel(**config).eval()
    weights = {name: seeded_weight(name, t.shape) for name, t in base.state_dict().items()}
    base.load_state_dict(weights)
    inputs = {
        "latent": noise("latent", (2, 2, 4, 6, config["in_channels"])).float(),
        "timesteps": torch.tensor([30.0, 800.0]),
        # diffusers takes all but the last 512 tokens for the image's.
        "text": noise("text", (2, 512, config["text_dim"])).float(),
    }
    if "image_dim" in config:
        inputs["image"] = noise("image", (2, 5, config["image_dim"])).float()
    (folder / "config").write_text(json.dumps(config))
    (folder / "lora").write_text(json.dumps({"layers": patterns, "rank": RANK, "alpha": ALPHA}))
    save_file(weights, folder / "weights")
    save_file(inputs, folder / "inputs")
    subprocess.run([build / "tests/lora_probe"], cwd=folder, check=True)
    result = load_file(folder / "result")
    values = {n.removeprefix("value/"): t for n, t in result.items() if n.startswith("value/")}
    layers = {name.split(".lora_")[0] for name in values}
    assert len(layers) == count
    change = result["prediction"] - predict(base, inputs)
    assert change.abs().max() > 10 * TOLERANCE * result["prediction"].abs().max()
    return SimpleNamespace(
        folder=folder, base=base, inputs=inputs, result=result, values=values, layers=layers
    )


def pipeline_of(base):
    kind = WanImageToVideoPipeline if base.config.image_dim else WanPipeline
    absent = dict.fromkeys(["tokenizer", "text_encoder", "vae", "scheduler"])
    return kind(transformer=copy.deepcopy(base), **absent)


def adapters_of(model):
    return {n.replace(".ours", ""): p for n, p in model.named_parameters() if ".lora_" in n}


def test_prediction_and_recomputed_gradients_are_pefts(case):
    model = copy.deepcopy(case.base)
    config = LoraConfig(r=RANK, lora_alpha=ALPHA, target_modules=sorted(case.layers))
    model.add_adapter(config, adapter_name="ours")
    adapters = adapters_of(model)
    assert adapters.keys() == case.values.keys()
    for name, parameter in adapters.items():
        parameter.data.copy_(case.values[name])
    prediction = predict(model, case.inputs)
    prediction.square().mean().backward()
    assert_close(case.result["prediction"], prediction)
    for name, parameter in adapters.items():
        assert parameter.grad.any()
        assert_close(case.result[f"gradient/{name}"], parameter.grad)


@pytest.mark.parametrize("dialect", ["comfyui", "diffusers", "kohya"])
def test_the_pipeline_loads_every_key_and_predicts_the_same(case, dialect):
    file, pipeline = case.folder / f"{dialect}.safetensors", pipeline_of(case.base)
    if dialect == "kohya" and "proj_out" in case.layers:
        # Its converter knows only blocks. The manual says so, for as long as that holds.
        with pytest.raises(IndexError):
            pipeline.load_lora_weights(file)
        return
    pipeline.load_lora_weights(case.folder, weight_name=file.name, adapter_name="ours")
    converted = pipeline.lora_state_dict(file)
    assert len(converted) == sum(not name.endswith(".alpha") for name in load_file(file))
    loaded = adapters_of(pipeline.transformer)
    for name, tensor in converted.items():
        assert loaded[name.removeprefix("transformer.")].equal(tensor), name
    assert_close(predict(pipeline.transformer, case.inputs), case.result["prediction"])


def test_kohyas_file_changes_each_weight_as_comfyuis_does(case):
    """ComfyUI knows a layer by either name, and scales by alpha / rank, or else by 1."""
    comfyui = load_file(case.folder / "comfyui.safetensors")
    kohya = load_file(case.folder / "kohya.safetensors")
    changed = 0
    for layer in {name.split(".lora_")[0] for name in comfyui}:
        change = comfyui[f"{layer}.lora_B.weight"] @ comfyui[f"{layer}.lora_A.weight"]
        name = "lora_unet_" + layer.removeprefix("diffusion_model.").replace(".", "_")
        up, down = kohya.pop(f"{name}.lora_up.weight"), kohya.pop(f"{name}.lora_down.weight")
        assert_close(kohya[f"{name}.alpha"] / len(down) * up @ down, change)
        changed += bool(change.any())
    assert changed == len(case.layers)
    assert not any(tensor.any() for name, tensor in kohya.items() if ".lora_" in name)


def test_the_merged_model_predicts_the_same(case):
    model, report = WanTransformer3DModel.from_pretrained(
        case.folder / "merged", output_loading_info=True
    )
    assert not any(report.values())
    assert_close(predict(model, case.inputs), case.result["prediction"])
