"""The autoencoder recipe against diffusers, scikit-image and lpips, on random weights."""

import json
import math
import subprocess

import numpy as np
import pytest
import torch
from diffusers import AutoencoderKLWan
from plain_gan import seeded_lpips
from safetensors.torch import load_file, save_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

WAN_21 = {"base_dim": 8, "z_dim": 4}
WAN_22 = {
    "base_dim": 8,
    "decoder_base_dim": 12,
    "z_dim": 6,
    "is_residual": True,
    "patch_size": 2,
    "in_channels": 12,
    "out_channels": 12,
    "scale_factor_spatial": 16,
}
UNUSUAL = {
    "base_dim": 6,
    "z_dim": 3,
    "dim_mult": [1, 3, 2],
    "num_res_blocks": 1,
    "temperal_downsample": [True, False],
    "scale_factor_temporal": 2,
    "scale_factor_spatial": 4,
}


def random_model(config):
    torch.manual_seed(0)
    statistics = {"latents_mean": [0.0] * config["z_dim"], "latents_std": [1.0] * config["z_dim"]}
    model = AutoencoderKLWan(**config, **statistics)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if name.endswith("gamma"):
                parameter.uniform_(0.5, 1.5)
        # Keeps the output inside diffusers' clamp, which vtrain leaves out of training.
        model.decoder.conv_out.weight *= 0.2
    return model


@pytest.fixture
def probe(build, tmp_path):
    def run(model, pixels, loss, lpips=None):
        model.save_pretrained(tmp_path / "model")
        save_file({"video": pixels}, tmp_path / "batch")
        clip = dict(zip(("frames", "height", "width"), pixels.shape[1:4], strict=True))
        spec = {
            "output": "unused",
            "data": {"train": [{"path": "unused"}], "validation": [{"path": "too"}], "clip": clip},
            "autoencoder": {"model": {"from": "model"}, "loss": loss, "lpips": lpips or {}},
            "train": {"steps": 1},
        }
        (tmp_path / "job").write_text(json.dumps(spec))
        command = [build / "tests/wan_probe", "job", "batch", "result"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return load_file(tmp_path / "result")

    return run


def channels_first(tensor):
    return tensor.permute(0, 4, 1, 2, 3)


def assert_close(name, actual, expected):
    assert actual.shape == expected.shape, name
    assert (actual - expected).abs().max() <= 1e-4 * expected.abs().max(), name


def assert_matches_diffusers(probe, config, frames, loss):
    model = random_model(config)
    pixels = torch.randint(0, 256, (2, frames, 32, 48, 3), dtype=torch.uint8)
    ours = probe(model, pixels, loss)

    video = channels_first(pixels) / 127.5 - 1
    posterior = model.encode(video).latent_dist
    latent = posterior.mean + posterior.std * channels_first(ours["noise"])
    reconstruction = model.decode(latent).sample
    assert reconstruction.abs().max() < 1
    error = (reconstruction - video).abs() ** {"l1": 1, "l2": 2}[loss["pixel_error"]]
    nll = video[0, :, 0].numel() * (error.mean() * math.exp(-loss["logvar"]) + loss["logvar"])
    kl = posterior.kl().sum() / len(video)
    total = nll + loss["kl_weight"] * kl
    total.backward()

    assert_close("moments", channels_first(ours["moments"]), posterior.parameters)
    assert_close("reconstruction", channels_first(ours["reconstruction"]), reconstruction)
    for name, expected in {"nll": nll, "kl": kl, "loss": total}.items():
        assert_close(name, ours[name], expected)
    for name, parameter in model.named_parameters():
        expected = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        assert_close(name, ours[f"gradient/{name}"], expected)


@pytest.mark.parametrize("frames", [1, 5, 17])
@pytest.mark.parametrize("config", [WAN_21, WAN_22], ids=["wan2.1", "wan2.2"])
def test_outputs_and_every_gradient(probe, config, frames):
    loss = {"pixel_error": "l2", "logvar": 0.3, "kl_weight": 0.5}
    assert_matches_diffusers(probe, config, frames, loss)


def test_other_config_keys_and_the_l1_loss(probe):
    loss = {"pixel_error": "l1", "logvar": 0, "kl_weight": 1e-6}
    assert_matches_diffusers(probe, UNUSUAL, 5, loss)


def test_scores_match_scikit_image_and_lpips_on_real_frames(probe, real_clips, tmp_path):
    model = random_model(WAN_21)
    with torch.no_grad():
        model.decoder.conv_out.bias[0] = 0.9  # So that the clamp matters.
    pixels = real_clips(1, 5, 56, 72)
    networks = {name: seeded_lpips(name, tmp_path) for name in ("vgg", "alex")}
    ours = probe(model, pixels, {}, {name: section for name, (_, section) in networks.items()})
    with torch.no_grad():
        decoded = model(channels_first(pixels) / 127.5 - 1).sample
    frames = (decoded[0].permute(1, 2, 3, 0).double().numpy() + 1) / 2
    pairs = list(zip(pixels[0].numpy() / 255, frames, strict=True))
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    psnr = np.mean([peak_signal_noise_ratio(*pair, data_range=1) for pair in pairs])
    ssim = np.mean([structural_similarity(*p, data_range=1, channel_axis=2, **wang) for p in pairs])
    assert ours["psnr"].item() == pytest.approx(psnr, rel=1e-5)
    assert ours["ssim"].item() == pytest.approx(ssim, abs=1e-5)
    for name, (network, _) in networks.items():
        distances = network(pixels[0].permute(0, 3, 1, 2) / 127.5 - 1, decoded[0].transpose(0, 1))
        assert ours[f"lpips_{name}"].item() == pytest.approx(distances.mean().item(), rel=1e-5)


def test_the_perceptual_loss_and_its_gradients_from_a_whole_saved_module(
    probe, real_clips, tmp_path
):
    # Small, since among millions of ReLUs rounding flips a few, and each flip moves the gradient.
    model, pixels = random_model(WAN_21), real_clips(2, 1, 16, 24)
    network, _ = seeded_lpips("vgg", tmp_path)
    inside_a_loss = {f"perceptual_loss.{name}": t for name, t in network.state_dict().items()}
    torch.save({"state_dict": {"discriminator_model": inside_a_loss}}, tmp_path / "trainer.ckpt")
    loss = {"pixel_error": "l2", "perceptual_weight": 30, "kl_weight": 0}
    ours = probe(model, pixels, loss, {"vgg": {"from": "trainer.ckpt"}})

    video = channels_first(pixels) / 127.5 - 1
    posterior = model.encode(video).latent_dist
    decoded = model.decode(posterior.mean + posterior.std * channels_first(ours["noise"])).sample
    distance = network(*(clip.transpose(1, 2).flatten(0, 1) for clip in (video, decoded))).mean()
    nll = video[0, :, 0].numel() * ((decoded - video).square().mean() + 30 * distance)
    nll.backward()
    assert_close("perceptual", ours["perceptual"], distance)
    assert_close("nll", ours["nll"], nll)
    for name, parameter in model.named_parameters():
        if "time_conv" not in name:
            assert_close(name, ours[f"gradient/{name}"], parameter.grad)
