"""Streams of blended tiles against diffusers' tiled encode and decode, on random weights."""

import subprocess

import pytest
import torch
from diffusers import AutoencoderKLHunyuanVideo, AutoencoderKLWan
from safetensors.torch import load_file, save_file

TILE, OVERLAP = 32, 8
SPACE = {
    f"tile_sample_{kind}_{axis}": size
    for kind, size in {"min": TILE, "stride": TILE - OVERLAP}.items()
    for axis in ("height", "width")
}


@pytest.fixture
def assert_agrees(build, tmp_path):
    @torch.no_grad()
    def check(model, shape, tiling):
        video = torch.randn(1, 3, *shape).tanh()
        posterior = model.encode(video).latent_dist
        expected = {"encoded": posterior.parameters, "decoded": model.decode(posterior.mean).sample}
        model.save_pretrained(tmp_path / "model")
        inputs = {"video": video, "latent": posterior.mean}
        save_file({k: v.movedim(1, 4).contiguous() for k, v in inputs.items()}, tmp_path / "inputs")
        command = [build / "tests/stream_probe", "model", "inputs", "result", *map(str, tiling)]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=120)
        ours = {name: x.movedim(4, 1) for name, x in load_file(tmp_path / "result").items()}
        for name, theirs in expected.items():
            torch.testing.assert_close(ours[name], theirs, rtol=0, atol=1e-4 * theirs.abs().max())

    torch.manual_seed(0)
    return check


@pytest.mark.parametrize("shape", [(13, 56, 64), (1, 32, 40), (5, 32, 32)], ids=str)
def test_wan_in_space(assert_agrees, shape):
    model = AutoencoderKLWan(base_dim=6, num_res_blocks=1)
    model.decoder.conv_out.weight.data *= 0.2  # Keeps the output inside diffusers' clamp.
    model.enable_tiling(**SPACE)
    assert_agrees(model, shape, (TILE, OVERLAP, 4, 0))


# Ends inside an overlap, on a window's first frame and just past one window; then no tiles at all.
@pytest.mark.parametrize("shape", [(29, 40, 56), (25, 16, 16), (17, 16, 16), (13, 16, 16)], ids=str)
def test_hunyuan_in_time_and_space(assert_agrees, shape):
    model = AutoencoderKLHunyuanVideo(
        block_out_channels=[8] * 4, latent_channels=3, layers_per_block=1, norm_num_groups=2
    )
    model.enable_tiling(**SPACE, tile_sample_min_num_frames=16, tile_sample_stride_num_frames=12)
    assert_agrees(model, shape, (TILE, OVERLAP, 16, 4))
