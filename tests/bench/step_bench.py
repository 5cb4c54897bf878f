"""Times a Wan VAE training step in vtrain and in diffusers, alternating between the two.

First with the pixel loss alone, and then with LPIPS and a discriminator too.
"""

import argparse
import itertools
import json
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import diffusers
import torch
from plain_gan import MicroBatch, PlainGan, gan_spec, patch_gan, seeded_lpips
from safetensors.torch import save_file

LEARNING_RATE = 1e-4
KL_WEIGHT = 1e-6


class Step(NamedTuple):
    seconds: float
    loss: float


class Job(NamedTuple):
    spec: dict[str, Any]
    peer_steps: Iterator[Step]


def new_model(base_dim: int) -> Any:
    torch.manual_seed(0)
    model = diffusers.AutoencoderKLWan(base_dim=base_dim)
    # The two sides draw different noise, and only diffusers clamps its output. With a narrow
    # posterior and a quiet last layer, neither matters and the losses can be compared.
    with torch.no_grad():
        model.quant_conv.bias[model.config.z_dim :] = -25
        model.decoder.conv_out.weight *= 0.1
    return model


def diffusers_steps(model: Any, pixels: torch.Tensor) -> Iterator[Step]:
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0, fused=True)
    video = (pixels.permute(0, 4, 1, 2, 3) / 127.5 - 1).contiguous()
    clips, _, frames = video.shape[:3]
    while True:
        start = time.perf_counter()
        optimizer.zero_grad()
        posterior = model.encode(video).latent_dist
        error = (model.decode(posterior.sample()).sample - video).abs()
        loss = error.sum() / (clips * frames) + KL_WEIGHT * posterior.kl().sum() / clips
        loss.backward()
        optimizer.step()
        value = loss.item()
        yield Step(time.perf_counter() - start, value)


def pixel_loss_job(folder: Path, model: Any, pixels: torch.Tensor) -> Job:
    model.save_pretrained(folder / "model")
    spec = {
        "output": "unused",
        "data": {"train": [{"path": "unused"}]},
        "autoencoder": {"model": {"from": "model"}, "loss": {"kl_weight": KL_WEIGHT}},
        "optimizer": {"lr": LEARNING_RATE},
        "train": {"steps": 1000},
    }
    return Job(spec, diffusers_steps(model, pixels))


def gan_job(folder: Path, model: Any, pixels: torch.Tensor) -> Job:
    discriminator = patch_gan(layers=4, width=64)
    perceptual, section = seeded_lpips("vgg", folder)
    spec = gan_spec(folder, model, discriminator, layers=4)
    spec["autoencoder"]["lpips"] = {"vgg": section}
    spec["autoencoder"]["loss"]["perceptual_weight"] = 1
    plain = PlainGan(model, discriminator, perceptual, spec)
    batch = MicroBatch((pixels.permute(0, 4, 1, 2, 3) / 127.5 - 1).contiguous())

    def steps() -> Iterator[Step]:
        for number in itertools.count(1):
            start = time.perf_counter()
            loss = plain.step(number, [batch])["loss"]
            yield Step(time.perf_counter() - start, loss)

    return Job(spec, steps())


JOBS = {"pixels": pixel_loss_job, "gan": gan_job}


def write_job(folder: Path, spec: dict[str, Any], pixels: torch.Tensor) -> list[Path]:
    save_file({"video": pixels}, folder / "batch.safetensors")
    spec["data"]["clip"] = dict(zip(("frames", "height", "width"), pixels.shape[1:4], strict=True))
    (folder / "job.json").write_text(json.dumps(spec))
    return [folder / "job.json", folder / "batch.safetensors"]


@contextmanager
def vtrain_steps(command: list[str | Path]) -> Iterator[Iterator[Step]]:
    def steps() -> Iterator[Step]:
        assert process.stdin
        assert process.stdout
        print(file=process.stdin, flush=True)
        for line in process.stdout:
            if line.startswith("step "):
                yield Step(*map(float, line.split()[1:]))
                print(file=process.stdin, flush=True)

    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        yield steps()


def compare(options: argparse.Namespace, losses: str, batch: int) -> str:
    model = new_model(options.base_dim)
    shape = (batch, options.frames, options.size, options.size, 3)
    pixels = torch.randint(0, 256, shape, dtype=torch.uint8)
    with tempfile.TemporaryDirectory() as folder:
        spec, theirs = JOBS[losses](Path(folder), model, pixels)
        job = write_job(Path(folder), spec, pixels)
        with vtrain_steps([options.program, *job, str(options.threads)]) as ours:
            pairs = [(next(ours), next(theirs)) for _ in range(1 + options.rounds)]
    for own, peer in pairs:
        if not math.isclose(own.loss, peer.loss, rel_tol=1e-3):
            raise SystemExit(f"the losses differ: vtrain {own.loss}, diffusers {peer.loss}")
    timed = pairs[1:]  # The first step warms up.
    ratios = [peer.seconds / own.seconds for own, peer in timed]
    return (
        f"{losses}, batch {batch}: "
        f"vtrain {statistics.median(own.seconds for own, _ in timed):.2f} s, "
        f"diffusers {statistics.median(peer.seconds for _, peer in timed):.2f} s, "
        f"{statistics.median(ratios):.2f}x as fast ({min(ratios):.2f} to {max(ratios):.2f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the step_bench program")
    parser.add_argument("--base-dim", type=int, default=32)
    parser.add_argument("--frames", type=int, default=17)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--losses", choices=JOBS, nargs="+", default=list(JOBS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    clip = f"{options.frames}x{options.size}x{options.size}"
    print(
        f"Wan VAE step: base_dim {options.base_dim}, {clip},"
        f" fp32, {options.threads} threads; diffusers {diffusers.__version__}"
        f" on PyTorch {torch.__version__}"
    )
    for losses, batch in itertools.product(options.losses, options.batch):
        print(compare(options, losses, batch), flush=True)


if __name__ == "__main__":
    main()
