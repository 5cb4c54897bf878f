"""Measures a step of diffusers' Wan transformer as an exported program, and in eager PyTorch.

Each side is a process of its own, and they take turns. Memory is what a process adds, at its peak,
to what it held with its libraries loaded.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import diffusers
import torch
from diffusers import WanTransformer3DModel
from safetensors.torch import load_file, save_file
from torch.utils.checkpoint import checkpoint

LEARNING_RATE = 1e-4


class Denoiser(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.net: Any = WanTransformer3DModel(
            patch_size=(1, 4, 4),
            num_attention_heads=options.width // 64,
            attention_head_dim=64,
            in_channels=3,
            out_channels=3,
            text_dim=64,
            ffn_dim=4 * options.width,
            num_layers=options.layers,
        )

    def forward(self, video: torch.Tensor, text: torch.Tensor) -> dict[str, torch.Tensor]:
        predicted = self.net(video.flip(-1), video.new_full(video.shape[:1], 500), text).sample
        return {"loss": (predicted - video).square().mean()}


def arguments_of(batch: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
    return (batch["video"].permute(0, 4, 1, 2, 3) / 127.5 - 1).contiguous(), batch["text"]


def status_of(process: int | str) -> str:
    return Path(f"/proc/{process}/status").read_text()


def numbers_after(word: str, lines: Iterable[str]) -> list[float]:
    line = next(line for line in lines if line.startswith(word))
    return [float(number) for number in line.split()[1:] if number != "kB"]


def serve_eager_steps(options: argparse.Namespace) -> None:
    """Speaks as step_bench.cc does."""
    torch.optim.AdamW([torch.zeros(1)]).step()  # Its first use imports much more of PyTorch.
    print(status_of("self"), flush=True)
    model, batch = Denoiser(options), load_file(options.eager)
    if options.recompute:
        model.net.enable_gradient_checkpointing(
            lambda block, *inputs: checkpoint(block, *inputs, use_reentrant=False)
        )
    optimizer = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=0, fused=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = model(*arguments_of(batch))["loss"]
        loss.backward()
        optimizer.step()
        print("step", time.perf_counter() - start, loss.item(), flush=True)


class Side:
    def __init__(self, command: list[str | Path]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        assert self.process.stdout
        self.lines = self.process.stdout
        [self.baseline] = numbers_after("VmRSS:", self.lines)
        self.seconds: list[float] = []

    def step(self) -> float:
        print(file=self.process.stdin, flush=True)
        seconds, loss = numbers_after("step ", self.lines)
        self.seconds.append(seconds)
        return loss

    def finish(self) -> tuple[float, float]:
        """The median seconds, without the step that warms up, and the megabytes."""
        [peak] = numbers_after("VmHWM:", status_of(self.process.pid).splitlines())
        self.process.communicate()
        return statistics.median(self.seconds[1:]), (peak - self.baseline) / 1024


def write_job(folder: Path, options: argparse.Namespace) -> None:
    shape = (options.batch, options.frames, options.size, options.size, 3)
    batch = {
        "video": torch.randint(256, shape, dtype=torch.uint8),
        "text": torch.randn(options.batch, 32, 64),
    }
    save_file(batch, folder / "batch.safetensors")
    program = torch.export.export(Denoiser(options), arguments_of(batch))
    torch.export.save(program, folder / "model.pt2")
    clip = {"frames": options.frames, "height": options.size, "width": options.size}
    for recompute in (False, True):
        spec = {
            "output": "unused",
            "data": {"train": [{"path": "unused"}], "clip": clip, "batch_size": options.batch},
            "exported": {"program": "model.pt2", "blocks": "net.blocks.*"},
            "optimizer": {"lr": LEARNING_RATE},
            "train": {"steps": 1000, "recompute": ["*"] if recompute else []},
        }
        (folder / f"{recompute}.json").write_text(json.dumps(spec))


def compare(folder: Path, options: argparse.Namespace, recompute: bool) -> str:
    batch = folder / "batch.safetensors"
    ours = Side([options.program, folder / f"{recompute}.json", batch, str(options.threads)])
    flags = [f"--eager={batch}", *(["--recompute"] if recompute else [])]
    theirs = Side([sys.executable, *sys.argv, *flags])
    for _ in range(1 + options.rounds):
        if not math.isclose(own := ours.step(), peer := theirs.step(), rel_tol=1e-3):
            raise SystemExit(f"the losses differ: vtrain {own}, PyTorch {peer}")
    (seconds, memory), (eager_seconds, eager_memory) = ours.finish(), theirs.finish()
    return (
        f"{'recomputed' if recompute else 'plain'}: vtrain {seconds:.3f} s and {memory:.0f} MB, "
        f"PyTorch {eager_seconds:.3f} s and {eager_memory:.0f} MB; "
        f"{eager_seconds / seconds:.2f}x as fast, in {memory / eager_memory:.2f}x the memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the exported_bench program")
    sizes = {"width": 256, "layers": 6, "batch": 2, "frames": 3, "size": 48}
    for name, default in {**sizes, "threads": 2, "rounds": 9}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--eager", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--recompute", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    if options.eager:
        serve_eager_steps(options)
        return
    print(
        f"Exported Wan transformer: {options.layers} layers of width {options.width},"
        f" {options.batch} clips of {options.frames}x{options.size}x{options.size}, fp32,"
        f" {options.threads} threads; diffusers {diffusers.__version__}"
        f" on PyTorch {torch.__version__}"
    )
    with tempfile.TemporaryDirectory() as folder:
        write_job(Path(folder), options)
        for recompute in (False, True):
            print(compare(Path(folder), options, recompute), flush=True)


if __name__ == "__main__":
    main()
