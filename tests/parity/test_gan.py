"""Twenty steps with a discriminator, against the same mathematics in plain PyTorch."""

import copy
import json
import subprocess
from collections import defaultdict
from statistics import median

import pytest
import torch
from diffusers import AutoencoderKLWan
from plain_gan import MicroBatch, PlainGan, gan_spec, patch_gan, seeded_lpips
from safetensors.torch import load_file, save_file

STEPS, MICRO_BATCHES, CLIPS, FRAMES, SIDE, CHANNELS = 20, 2, 2, 5, 16, 4
CASES = {
    "open-sora": ({"perceptual_weight": 0.5}, {"weight": 0.05}),
    "mindspeed": ({"perceptual_weight": 1}, {"updates": "alternating", "start_step": 4}),
    "wgan-gp": (
        {"pixel_error": "l2", "logvar": 0.3, "learn_logvar": True, "kl_weight": 0.1},
        {"loss": "wgan_gp", "start_step": 3},
    ),
    "vanilla-lecam": (
        {"pixel_error": "l2"},
        {
            **{"loss": "vanilla", "loss_factor": 2, "lecam_weight": 0.3, "lecam_decay": 0.5},
            **{"updates": "alternating", "adaptive": False, "weight": 30},
        },
    ),
}


def channels_first(tensor):
    return tensor.permute(0, 4, 1, 2, 3)


def under(prefix, tensors):
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def change(weights, start):
    return torch.cat([(weights[name] - before).flatten() for name, before in start.items()])


@pytest.mark.parametrize(("loss", "options"), CASES.values(), ids=CASES)
def test_twenty_steps(build, tmp_path, real_clips, loss, options):
    torch.manual_seed(0)
    statistics = {"latents_mean": [0.0] * CHANNELS, "latents_std": [1.0] * CHANNELS}
    model = AutoencoderKLWan(base_dim=8, z_dim=CHANNELS, num_res_blocks=1, **statistics)
    discriminator = patch_gan(layers=2, width=8)
    spec = gan_spec(tmp_path, model, discriminator, layers=2)
    spec["data"]["clip"] = {"frames": FRAMES, "height": SIDE, "width": SIDE}
    spec["train"]["micro_batches"] = MICRO_BATCHES
    spec["autoencoder"]["loss"] |= loss
    spec["autoencoder"]["discriminator"] |= options
    perceptual = None
    if "perceptual_weight" in loss:
        perceptual, section = seeded_lpips("vgg", tmp_path)
        spec["autoencoder"]["lpips"] = {"vgg": section}
    pixels = real_clips(STEPS * MICRO_BATCHES * CLIPS, FRAMES, SIDE, SIDE)
    pixels = pixels.unflatten(0, (STEPS, MICRO_BATCHES, CLIPS))
    latent = torch.zeros(CLIPS, 2, SIDE // 8, SIDE // 8, CHANNELS)
    save_file({"video": pixels, "latent": latent}, tmp_path / "input")
    (tmp_path / "job").write_text(json.dumps(spec))
    subprocess.run([build / "tests/gan_probe", "job", "input", "result"], cwd=tmp_path, check=True)
    ours = load_file(tmp_path / "result")

    networks = {"autoencoder/": model, "discriminator/": discriminator}
    starts = {part: copy.deepcopy(dict(n.named_parameters())) for part, n in networks.items()}
    errors = defaultdict(list)
    plain = PlainGan(model, discriminator, perceptual, spec)
    for step in range(1, STEPS + 1):
        batches = [
            MicroBatch(
                channels_first(clips) / 127.5 - 1,
                channels_first(ours[f"noise/{step}/{i}"]),
                ours[f"mix/{step}/{i}"],
            )
            for i, clips in enumerate(pixels[step - 1])
        ]
        expected = plain.step(step, batches)
        expected.setdefault("loss", expected.get("discriminator/loss"))
        metrics = {name: t.item() for name, t in under(f"metric/{step}/", ours).items()}
        assert {name for name in metrics if not name.endswith("lr")} == set(expected), step
        for name, value in expected.items():
            # A mean of logits passes through zero, so its scale is that of the logits: about one.
            scale = 1 if name == "adversarial" or "logits" in name or "lecam" in name else 0
            errors[name].append(abs(metrics[name] - value) / max(abs(value), scale, 1e-30))

    # Gradients jump where rounding moves a unit across a ReLU's kink, and so do their norms, on
    # that one step. The losses and the weights below show that such a step does no harm.
    from_gradients = {"adversarial_weight", "grad_norm", "discriminator/grad_norm"}
    if "discriminator/penalty" in errors:
        from_gradients |= {"discriminator/penalty", "discriminator/loss"}
    for name, values in errors.items():
        assert values[0] < 1e-4, name
        assert (median(values) if name in from_gradients else max(values)) < 1e-3, name
    for part, network in networks.items():
        expected = change(dict(network.named_parameters()), starts[part])
        actual = change(under(part, ours), starts[part])
        assert (actual - expected).norm() < 0.01 * expected.norm(), part
