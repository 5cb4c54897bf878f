"""vtctl reconstruct, against diffusers, scikit-image and FFmpeg."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKLWan
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from test_vtctl import Terminal
from torchcodec.decoders import VideoDecoder

VIDEO = "clips/a.mp4"
CONFIG = {"base_dim": 4, "num_res_blocks": 1}


@pytest.fixture
def model(workspace):
    torch.manual_seed(0)
    wan = AutoencoderKLWan(**CONFIG)
    wan.save_pretrained(workspace.folder / "vae")
    workspace.environment["OMP_NUM_THREADS"] = "1"
    return wan


def ffmpeg(workspace, options):
    program = Path(os.environ["VT_TOOLCHAIN"]) / "bin/ffmpeg"
    subprocess.run([program, "-v", "error", *options.split()], cwd=workspace.folder, check=True)


def reconstruct(workspace, *arguments):
    done = workspace.vtctl("reconstruct", *arguments, "--format=json")
    assert done.stderr == ""
    return json.loads(done.stdout)


def pictures(workspace, folder, count, size):
    (workspace.folder / folder).mkdir()
    ffmpeg(
        workspace,
        f"-i {VIDEO} -vf scale={size},setsar=1 -frames:v {count} -pix_fmt rgb24 {folder}/%02d.png",
    )
    return np.stack([Image.open(path) for path in sorted((workspace.folder / folder).iterdir())])


@torch.no_grad()
def with_diffusers(model, pixels):
    frames, height, width, _ = pixels.shape
    padding = [(0, (1 - frames) % 4), (0, -height % 8), (0, -width % 8), (0, 0)]
    video = torch.tensor(np.pad(pixels, padding, "edge")).movedim(3, 0)[None] / 127.5 - 1
    decoded = model(video).sample[0].movedim(0, 3)[:frames, :height, :width]
    return (decoded.double().numpy() + 1) / 2


def test_any_size_and_length_scores_as_diffusers_and_scikit_image_do(workspace, model):
    pixels = pictures(workspace, "frames", 15, "37:27")
    result = reconstruct(workspace, "vae", "frames", "--chunk=4")
    pairs = list(zip(pixels / 255, with_diffusers(model, pixels), strict=True))
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    ssim = [structural_similarity(*pair, data_range=1, channel_axis=2, **wang) for pair in pairs]
    psnr = [peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs]
    assert result["psnr"] == pytest.approx(np.mean(psnr), rel=1e-5)
    assert result["ssim"] == pytest.approx(np.mean(ssim), abs=1e-5)
    assert [result[key] for key in ("frames", "height", "width", "exact")] == [15, 27, 37, True]
    assert result["latent_shape"] == [16, 5, 4, 5]

    rounded = reconstruct(workspace, "vae", "frames", "--precision=bf16")["psnr"]
    assert 0 < abs(rounded - result["psnr"]) < 0.1
    tiled = reconstruct(workspace, "vae", "frames", "--tile=32")
    assert (tiled["exact"], tiled["tile_overlap"]) == (False, 8)
    assert tiled["psnr"] != result["psnr"]


def test_an_image(workspace, model):
    pixels = pictures(workspace, "frames", 1, "21:9")
    text = workspace.vtctl("reconstruct", "vae", "frames/01.png", "-o", "out.png").stdout
    assert text.startswith("Video   1 frame of 21x9\nLatent  16 x 1 x 2 x 3 ")
    assert "PSNR" in text
    assert "SSIM" not in text
    written = np.array(Image.open(workspace.folder / "out.png"))
    assert np.abs(written - 255 * with_diffusers(model, pixels)[0]).max() < 0.51


def test_a_long_video_keeps_its_rate_and_its_order(workspace, model):
    ramp = "color=s=16x16:r=30000/1001,geq=lum=20+2*mod(N\\,100):cb=128:cr=128"
    ffmpeg(workspace, f"-f lavfi -i {ramp} -frames:v 300 -qp 0 long.mp4")
    flags = ("--side-by-side", "--start=3", "--frames=290", "--height=15", "--chunk=64")
    result = reconstruct(workspace, "vae", "long.mp4", "-o", "out.mp4", *flags)
    assert result["path"] == str(workspace.folder / "out.mp4")
    source, written = (VideoDecoder(workspace.folder / name) for name in ("long.mp4", "out.mp4"))
    assert written.metadata.average_fps == pytest.approx(30000 / 1001)
    assert written[:].shape == (290, 3, 16, 30)
    brightness = [clip[..., :8].float().mean((1, 2, 3)) for clip in (source[3:293], written[:])]
    torch.testing.assert_close(*brightness, rtol=0, atol=4)


def test_a_run_a_checkpoint_and_their_exports_agree(workspace, model):
    workspace.train("train.steps=4", "ema.decay=0.5", "resources.workers=1", "eval.every=0")
    torch.save(
        AutoencoderKLWan.from_pretrained(workspace.folder / "run/final").state_dict(),
        workspace.folder / "bare.pt",
    )

    def psnr(*arguments):
        return reconstruct(workspace, *arguments, VIDEO, "--width=16", "--frames=5")["psnr"]

    exported = psnr("run/final")
    assert psnr("run") == psnr("run/checkpoints/step-00000004") == exported
    assert psnr("--architecture=wan", "--config", json.dumps(CONFIG), "bare.pt") == exported
    assert psnr("--weights=live", "run") != psnr("--weights=ema", "run")
    assert (
        "has its own spec"
        in workspace.vtctl("reconstruct", "run", VIDEO, "--entry=a", code=1).stderr
    )


@pytest.mark.parametrize(
    ("architecture", "config", "latent_shape"),
    [
        (
            "hunyuan",
            {"block_out_channels": [4] * 4, "layers_per_block": 1, "norm_num_groups": 2},
            [16, 5, 2, 3],
        ),
        (
            "dc_ae",
            {
                "latent_channels": 4,
                "width_list": [8, 16, 32],
                "block_type": ["ResBlock"] * 3,
                "encoder_depth_list": [1] * 3,
                "decoder_depth_list": [1] * 3,
                "temporal_downsample": [True] * 2,
            },
            [4, 4, 4, 6],
        ),
    ],
)
def test_models_that_need_blended_windows(workspace, architecture, config, latent_shape):
    (workspace.folder / "config").write_text(json.dumps(config))
    initial = [workspace.build / "tests/model_probe", architecture, "initial"]
    subprocess.run(initial, cwd=workspace.folder, check=True)
    flags = ("--height=16", "--frames=14", "--chunk=8", "--chunk-overlap=4", "--config=config")
    result = reconstruct(workspace, "result", VIDEO, "--architecture", architecture, *flags)
    assert (result["latent_shape"], result["frames"], result["exact"]) == (latent_shape, 14, False)


def test_an_image_autoencoder_with_the_names_of_latent_diffusion(workspace):
    config = {"block_out_channels": [4, 4], "layers_per_block": 1, "norm_num_groups": 2}
    (workspace.folder / "config").write_text(json.dumps(config))
    probe = [workspace.build / "tests/model_probe", "sd_vae"]
    subprocess.run([*probe, "initial"], cwd=workspace.folder, check=True)
    (workspace.folder / "result").rename(workspace.folder / "weights")
    subprocess.run([*probe, "ldm"], cwd=workspace.folder, check=True)
    flags = ("--architecture=sd_vae", "--config=config", "--height=16", "--frames=6")
    whole = reconstruct(workspace, "weights", VIDEO, *flags)
    chunked = reconstruct(workspace, "result", VIDEO, *flags, "--chunk=1")
    assert (chunked["latent_shape"][:3], chunked["exact"]) == ([4, 6, 8], True)
    assert chunked["psnr"] == pytest.approx(whole["psnr"], rel=1e-5)


def test_bad_input_is_named_and_leaves_nothing(workspace, model):
    (workspace.folder / "taken.mp4").write_text("mine")
    (workspace.folder / "page.pth").write_text("<html>")
    model.decoder.conv_out.bias.data[0] = torch.nan
    model.save_pretrained(workspace.folder / "broken")
    before = set(workspace.folder.iterdir())
    cases = {
        f"vae {VIDEO} -o taken.mp4": "taken.mp4 already exists",
        f"vae {VIDEO} -o out.avi": "must end in .mp4 or .png",
        f"vae {VIDEO} -o out.png": "a PNG holds one frame",
        f"vae {VIDEO} -o nowhere/out.mp4": "No such file or directory",
        "vae absent.mp4": "absent.mp4: ",
        "vae taken.mp4": "taken.mp4: ",
        f"absent {VIDEO} -o out.mp4": "absent does not exist",
        f"page.pth {VIDEO} -o out.mp4": "page.pth: is a web page",
        f"broken {VIDEO} -o out.mp4": "output is not finite",
        f"vae {VIDEO} --start 16": "--start: the video has 16 frames",
        f"vae {VIDEO} --height 99999": "too large",
        f"vae {VIDEO} -o out.mp4 --tile 32 --tile-overlap 4": "--tile-overlap: must be a ",
        f"vae {VIDEO} --chunk-overlap 4": "this model's chunks are exact",
        f"vae {VIDEO} --weights ema": "--weights is for a run",
        f"vae {VIDEO} --architecture dc_ae": "holds a wan model",
        f'vae {VIDEO} --config {{"base_dims":4}}': "--config.base_dims: unknown key",
        f"vae {VIDEO} --config job.yaml": "--config: is not a valid JSON object",
        f"vae {VIDEO} --server 127.0.0.1:1": "works on local files",
    }
    for arguments, message in cases.items():
        done = workspace.vtctl("reconstruct", *arguments.split(), code=1)
        [line] = done.stderr.splitlines()
        assert message in line, arguments
        assert done.stdout == ""
    assert set(workspace.folder.iterdir()) == before
    assert (workspace.folder / "taken.mp4").read_text() == "mine"


def slow_video(workspace):
    ffmpeg(workspace, "-f lavfi -i testsrc2=s=64x64 -frames:v 2000 slow.mp4")
    return ("reconstruct", "vae", "slow.mp4", "-o", "out.mp4")


def test_a_terminal_shows_progress_and_ctrl_c_leaves_nothing(workspace, model):
    terminal = Terminal(workspace, "vtctl", *slow_video(workspace))
    terminal.read_until("] 9/2000")
    assert list(workspace.folder.glob("out.mp4*"))
    terminal.process.send_signal(signal.SIGINT)
    terminal.read_until("interrupted")
    assert terminal.process.wait() == 130
    workspace.wait_until(lambda: not workspace.running() and not workspace.running("vt-decoder"))
    assert not list(workspace.folder.glob("out.mp4*"))


def test_a_file_that_appears_meanwhile_is_not_replaced(workspace, model):
    process = workspace.start("vtctl", *slow_video(workspace), "--frames=200")
    workspace.wait_until(lambda: list(workspace.folder.glob("out.mp4.*")))
    (workspace.folder / "out.mp4").write_text("mine")
    assert "out.mp4 already exists" in workspace.finish(process, code=1).stderr
    assert [path.read_text() for path in workspace.folder.glob("out.mp4*")] == ["mine"]


def test_completion(workspace):
    assert workspace.vtctl("__complete", "vtctl recon").stdout == "reconstruct\n"
    assert workspace.vtctl("__complete", "vtctl reconstruct --precision b").stdout == "bf16\n"
