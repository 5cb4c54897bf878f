"""Each architecture beside Wan, trained at a tiny size on real footage."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from diffusers import AutoencoderKL, AutoencoderKLHunyuanVideo
from safetensors.torch import load_file

WEIGHTS = "final/diffusion_pytorch_model.safetensors"
CONFIGS = {
    "dc_ae": {
        "latent_channels": 8,
        "width_list": [8, 16, 32],
        "block_type": ["ResBlock", "ResBlock", "EViTS5_GLU"],
        "encoder_depth_list": [1, 1, 1],
        "decoder_depth_list": [1, 1, 1],
        "temporal_downsample": [True, True],
    },
    "hunyuan": {
        "latent_channels": 4,
        "block_out_channels": [8, 8, 8],
        "layers_per_block": 1,
        "norm_num_groups": 2,
        "spatial_compression_ratio": 4,
    },
    "sd_vae": {"block_out_channels": [8, 8], "layers_per_block": 1, "norm_num_groups": 2},
    "wf_vae": {
        "latent_dim": 4,
        "base_channels": 8,
        "encoder_num_resblocks": 1,
        "decoder_num_resblocks": 1,
        "encoder_energy_flow_hidden_size": 8,
        "decoder_energy_flow_hidden_size": 8,
        "norm_type": "layernorm",
        "t_interpolation": "trilinear",
    },
}
LOSSES = {"dc_ae": {"kl_weight": 0}, "wf_vae": {"wavelet_weight": 0.1}}
IN_DIFFUSERS = {"hunyuan": AutoencoderKLHunyuanVideo, "sd_vae": AutoencoderKL}


@pytest.fixture(scope="module")
def footage(tmp_path_factory, build):
    """A small copy of a sample video: its start in clips/, and its end in held-out/."""
    source = Path(os.environ["VT_SAMPLE_VIDEOS"])
    folder = tmp_path_factory.mktemp("footage")
    ffmpeg = Path(os.environ["VT_TOOLCHAIN"]) / "bin/ffmpeg"
    for part, frames in {"clips": "end_frame=90", "held-out": "start_frame=100"}.items():
        (folder / part).mkdir()
        options = f"-v error -vf trim={frames},setpts=PTS-STARTPTS,scale=-2:32 -crf 12"
        command = [ffmpeg, "-i", source / "carphone_pristine.mp4", *options.split()]
        subprocess.run([*command, folder / part / "carphone.mp4"], check=True)
    return folder


@pytest.fixture(params=CONFIGS)
def architecture(request, workspace, footage):
    """Its name, once the workspace's job trains it."""
    name = request.param
    job = {
        "output": "run",
        "resources": {"workers": 1, "threads": 1},
        "data": {
            "train": [{"path": str(footage / "clips")}],
            "validation": [{"path": str(footage / "held-out")}],
            "clip": {"frames": 8 if name == "dc_ae" else 5, "height": 16, "width": 16},
            "batch_size": 2,
        },
        "autoencoder": {
            "model": {"architecture": name, "config": CONFIGS[name]},
            "loss": LOSSES.get(name, {}),
        },
        "optimizer": {"lr": 3e-3, "beta2": 0.95, "schedule": "cosine", "warmup_steps": 10},
        # DC-AE starts slowly, with its norms' weights near zero.
        "train": {"steps": 200 if name == "dc_ae" else 100, "seed": 1},
        "eval": {"every": 200},
    }
    (workspace.folder / "job.yaml").write_text(json.dumps(job))
    return name


def series(workspace, key, run="run"):
    return [line[key] for line in workspace.metrics(run) if key in line]


def test_held_out_psnr_rises_and_the_export_loads_again(workspace, architecture):
    workspace.train()
    psnr = series(workspace, "val/psnr")
    assert psnr[-1] > psnr[0] + 5

    # A rate this small leaves every weight as it was loaded.
    barely = ("train.steps=1", "optimizer={lr: 1e-20}", "output=again")
    workspace.train(*barely, "autoencoder.model={from: run/final}")
    assert series(workspace, "val/psnr", "again")[-1] == pytest.approx(psnr[-1], rel=1e-5)
    if architecture in IN_DIFFUSERS:
        loaded = IN_DIFFUSERS[architecture].from_pretrained(workspace.folder / "run/final")
        exported = load_file(workspace.folder / "run" / WEIGHTS)
        torch.testing.assert_close(loaded.state_dict(), exported, rtol=0, atol=0)


def test_sharding_and_recomputation_change_nothing(workspace, architecture):
    short = (
        "train.steps=4",
        "optimizer={lr: 1e-3}",
        "train.micro_batches=2",
        "autoencoder.loss.pixel_error=l2",
    )
    workspace.train(*short, "output=plain")
    workspace.train(*short, "resources.workers=2", "train.parallel=fsdp", "train.recompute=['*']")
    for key in ("loss", "grad_norm", "val/psnr"):
        plain = series(workspace, key, "plain")
        assert plain
        assert series(workspace, key) == pytest.approx(plain, rel=1e-4), key
