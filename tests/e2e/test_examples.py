"""Each example, with only its sizes and the places of its weights changed."""

import json
import os
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import tiny_lance
import tiny_unets
import torch
import torchvision
import yaml
from diffusers import AutoencoderKLWan
from huggingface_hub import snapshot_download
from PIL import Image
from plain_gan import seeded_lpips
from tiny_wan import save_pipeline

EXAMPLES = Path(__file__).parents[2] / "examples"
DIFFUSION = {"wan-lora", "wan-full", "shapes-vae", "shapes"}
DISCO = ("disco-stage-1", "disco-stage-2", "disco-temporal")
DC_AE = {
    "latent_channels": 8,
    "width_list": [8, 16, 32],
    "block_type": ["ResBlock", "ResBlock", "EViTS5_GLU"],
    "encoder_depth_list": [1, 1, 1],
    "decoder_depth_list": [1, 1, 1],
    "temporal_downsample": [True, True],
}


@pytest.fixture
def run(workspace, tmp_path):
    """Runs an example, and returns the lines of its steps."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    shutil.copytree(tmp_path / "clips", tmp_path / "data/videos")
    (tmp_path / "data/train.csv").write_text("path,text\nvideos/a.mp4,one\nvideos/b.mp4,two\n")
    _, vgg = seeded_lpips("vgg", tmp_path)
    shutil.copy(vgg["heads"], tmp_path / "data")
    small = (
        *("resources={workers: 2, threads: 1}", f"autoencoder.lpips.vgg.from={vgg['from']}"),
        *("data.validation_split=0", "data.validation=[{path: ../held-out}]", "eval.max_clips=1"),
        *("data.clip.height=16", "data.clip.width=48", "autoencoder.latent_clips=2"),
    )

    def train(name, *overrides):
        flags = [f"--set={override}" for override in (*small, *overrides)]
        workspace.vtctl("run", f"examples/{name}.yaml", *flags)
        assert "val/lpips_vgg" in workspace.metrics(f"runs/{name}")[-1]
        return [line for line in workspace.metrics(f"runs/{name}") if "loss" in line]

    return train


def test_every_example_is_tried():
    tried = {"open-sora-stage-1", "open-sora-stage-2", "mindspeed-wf-vae", "wan-decoder"}
    assert {path.stem for path in EXAMPLES.glob("*.yaml")} == tried | DIFFUSION | {
        "demo",
        "exported",
        "lance",
        "showhowto",
        *DISCO,
    }


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize(
    ("name", "parameters"),
    [("open-sora-stage-1", 459_462_147), ("mindspeed-wf-vae", 146_496_708 + 11_744_641)],
)
def test_an_examples_networks_have_the_scripts_size(workspace, name, parameters):
    data = "data={train: [{path: ../clips}], clip: {frames: 1, height: 32, width: 32}}"
    flags = (f"--set={data}", "--set=checkpoint={}", "--quick", "--format=json")
    report = json.loads(workspace.vtctl("check", f"examples/{name}.yaml", *flags).stdout)
    assert int(report["memory"]["parameters"]) == parameters


def test_open_soras_two_stages(run, workspace):
    short = ("data.clip.frames=8", "train.epochs=4")
    first = run("open-sora-stage-1", *short, f"autoencoder.model.config={json.dumps(DC_AE)}")
    assert all(line["perceptual"] > 0 and "kl" not in line for line in first)
    second = run("open-sora-stage-2", *short, "autoencoder.discriminator.width=2")
    assert all(line["adversarial_weight"] > 0 < line["discriminator/loss"] for line in second)
    ended = workspace.metrics("runs/open-sora-stage-1")[-1]
    began = workspace.metrics("runs/open-sora-stage-2")[0]
    assert began["val/psnr"] == ended["val/psnr"]


def test_mindspeeds_wf_vae(run):
    widths = ("base_channels", "encoder_energy_flow_hidden_size", "decoder_energy_flow_hidden_size")
    steps = run(
        "mindspeed-wf-vae",
        *(f"autoencoder.model.config.{key}=8" for key in widths),
        *("data.clip.frames=5", "autoencoder.discriminator.width=2"),
        *("autoencoder.loss.wavelet_weight=0.1", "resources.workers=1", "train.epochs=2"),
    )
    assert ["nll" in line for line in steps] == [True, False, True, False]
    for line in steps[::2]:
        terms = {"nll": 1, "kl": 1e-6, "wavelet": 0.1, "adversarial": line["adversarial_weight"]}
        assert line["loss"] == pytest.approx(sum(line[n] * w for n, w in terms.items()), rel=1e-5)


def test_the_wan_decoder(run, tmp_path):
    base = AutoencoderKLWan(base_dim=4, num_res_blocks=1)
    base.save_pretrained(tmp_path / "base")
    steps = run(
        "wan-decoder",
        *("autoencoder.model.from=../base", "data.clip.frames=5", "train.steps=2"),
        *("autoencoder.discriminator.width=2", "autoencoder.discriminator.generator_start_step=2"),
    )
    assert ["adversarial" in line for line in steps] == [False, True]
    tuned = AutoencoderKLWan.from_pretrained(tmp_path / "runs/wan-decoder/final")
    assert tuned.config.latents_std == base.config.latents_std
    assert tuned.encoder.conv_in.weight.equal(base.encoder.conv_in.weight)


@pytest.mark.usefixtures("run")
@pytest.mark.parametrize(
    ("name", "kind", "result"),
    [("wan-lora", "text", "lora"), ("wan-full", "image", "diffusion_pytorch_model")],
)
def test_the_wan_transformers(workspace, tmp_path, name, kind, result):
    save_pipeline(tmp_path / "base", kind)
    Image.new("RGB", (40, 30), "orange").save(tmp_path / "data/fox.png")
    small = (
        *("resources={workers: 2, threads: 1}", "diffusion.from=../base", "train.steps=2"),
        *("data.validation_split=0", "data.validation=[{path: ../data/train.csv}]"),
        *("data.clip={frames: 5, height: 16, width: 32}", "diffusion.sampling.steps=2"),
    )
    workspace.vtctl("run", f"examples/{name}.yaml", *(f"--set={override}" for override in small))
    assert workspace.metrics(f"runs/{name}")[-1]["val/loss"] > 0
    assert list((tmp_path / f"runs/{name}/samples").glob("step-00000002*.mp4"))
    assert (tmp_path / f"runs/{name}/final/{result}.safetensors").exists()


def test_the_shapes(workspace, tmp_path):
    """With the real T5. `./dev bench learn` trains them to the end."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    path = f"{os.environ['VT_TOOLCHAIN']}/bin:{os.environ['PATH']}"
    draw = [EXAMPLES.parent / "tools/draw_shapes.sh", tmp_path / "build/shapes"]
    subprocess.run(draw, check=True, env=os.environ | {"PATH": path})
    t5 = snapshot_download("google-t5/t5-small", allow_patterns=["*.json", "model.safetensors"])
    workspace.vtctl("run", "examples/shapes-vae.yaml", "--set=train.steps=5")
    flags = ("--set=train.steps=3", f"--set=diffusion.encoders.text.from={t5}")
    workspace.vtctl("run", "examples/shapes.yaml", *flags)
    assert len(list((tmp_path / "runs/shapes/samples").glob("step-00000003*.mp4"))) == 2


def test_an_exported_model(workspace, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    runpy.run_path(tmp_path / "examples/exported/model.py", run_name="__main__")
    data = "data={train: [{path: ../clips}], validation: [{path: ../held-out}]}"
    small = (data, "data.clip={frames: 3, height: 64, width: 64}", "train.steps=8")
    workspace.vtctl("run", "examples/exported.yaml", *(f"--set={override}" for override in small))
    first, *_, last = workspace.metrics("runs/exported")
    assert last["val/psnr"] > first["val/psnr"]
    assert (tmp_path / "runs/exported/samples/step-00000008.png").exists()


def run_tiny(workspace, name, *overrides):
    small = ("resources={workers: 2, threads: 1}", "train.steps=2", "eval.max_clips=2", *overrides)
    workspace.vtctl("run", f"examples/{name}.yaml", *(f"--set={override}" for override in small))
    return workspace.metrics(f"runs/{name}")[-1]


def test_discos_three_stages_and_the_feature_networks(workspace, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    tiny_unets.save_disco_pipeline(tmp_path / "base")
    tiny_unets.write_dancers(tmp_path / "data", 3, seed=0)
    module = runpy.run_path(tmp_path / "examples/feature_networks.py")
    narrow = torch.nn.Sequential(
        torchvision.models.inception.BasicConv2d(3, 4, kernel_size=3, stride=8),
        torch.nn.MaxPool2d(3),
    )
    module["export_fid"](narrow, tmp_path / "fid.pt2")
    for name in ("fid_vid", "fvd"):
        module[f"export_{name}"](
            torch.nn.Conv3d(3, 2, 3, stride=(1, 8, 8)), tmp_path / f"{name}.pt2", 4
        )
    small = (
        *(
            "data.train=[{path: ../data}]",
            "data.validation=[{path: ../data}]",
            "data.validation_split=0",
        ),
        *(
            "data.clip={frames: 1, height: 16, width: 16}",
            "data.batch_size=2",
            "train.micro_batches=2",
        ),
        *("diffusion.from=../base", "diffusion.sampling.steps=2"),
    )
    for name in DISCO[:2]:
        assert run_tiny(workspace, name, *small)["train/l1"] > 0
    networks = "diffusion.disco.scores={fid: ../fid.pt2, fid_vid: ../fid_vid.pt2, fvd: ../fvd.pt2}"
    last = run_tiny(workspace, DISCO[2], *small, "data.clip.frames=4", networks)
    assert min(last[f"val/{name}"] for name in ("fid", "fid_vid", "fvd")) > 0


def test_showhowto(workspace, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    tiny_unets.save_show_how_to_parts(tmp_path, workspace.build)
    tiny_unets.write_strips(tmp_path / "data/ShowHowToTrain", 12, seed=0, lengths=[8])
    Image.new("RGB", (40, 30), "orange").save(tmp_path / "data/kitchen.jpg")
    networks = {
        "denoiser": {"architecture": "dynamicrafter", "config": tiny_unets.VIDEO_UNET},
        "encoders": {
            "autoencoder": {"from": "../vae"},
            "text": {"from": "../text"},
            "image": {"from": "../image"},
        },
        "show_how_to": {
            "resampler": {"from": "../resampler.safetensors", "config": tiny_unets.RESAMPLER}
        },
    }
    last = run_tiny(
        workspace,
        "showhowto",
        *(f"diffusion.{key}={json.dumps(value)}" for key, value in networks.items()),
        "diffusion.from=",
        "data.validation_split=0.3",
        "data.clip={frames: 8, height: 16, width: 16}",
        "diffusion.sampling.steps=2",
    )
    assert last["val/loss"] > 0
    assert Image.open(tmp_path / "runs/showhowto/samples/step-00000002-video-00.png").size == (
        48,
        16,
    )


def test_lance_on_its_own_parquet_files(workspace, tmp_path):
    """With an autoencoder of Wan 2.2's make."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    shutil.copytree(Path(__file__).parent / "lance-parquet", tmp_path / "data")
    tiny_lance.save_networks(tmp_path)
    layout = {
        "is_residual": True,
        "patch_size": 2,
        "in_channels": 12,
        "out_channels": 12,
        "scale_factor_spatial": 16,
    }
    AutoencoderKLWan(base_dim=4, z_dim=16, num_res_blocks=1, **layout).save_pretrained(
        tmp_path / "vae"
    )
    Image.new("RGB", (40, 30), "orange").save(tmp_path / "data/fox.png")
    spec = yaml.safe_load((EXAMPLES / "lance.yaml").read_text())
    tasks = [task | {key: 32 for key in task if "size" in key} for task in spec["unified"]["tasks"]]
    last = run_tiny(
        workspace,
        "lance",
        *(
            "unified.model.from=../qwen",
            "unified.encoders.autoencoder.from=../vae",
            f"unified.tasks={tasks}",
        ),
        *(
            "unified.packing.max_tokens=512",
            "unified.max_caption_tokens=3",
            "unified.sampling.steps=2",
        ),
        *(
            "data.validation_split=0",
            f"data.validation={spec['data']['train']}",
            "eval.max_clips=7",
        ),
        "train.shard_workers=2",
    )
    assert all(last[f"val/loss_{task['kind']}"] > 0 for task in tasks)
    assert (tmp_path / "runs/lance/final/llm_config.json").exists()
