"""Whether the shapes example learns to follow its prompts, judged by where the square goes."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torchcodec.decoders import VideoDecoder

ROOT = Path(__file__).parents[2]
TRIES, NEEDED = 30, 27
# Half of what the square moves in the data.
LEAST_PIXELS = 8
COLOURS = ("red", "green", "blue")


def measure(path: str) -> tuple[float, str]:
    """How far right the bright pixels move, and their strongest channel."""
    video = VideoDecoder(path)[:].float()
    bright = video.amax(1) > 128
    columns = (bright * torch.arange(video.shape[-1])).sum((1, 2)) / bright.sum((1, 2))
    colour = (video * bright[:, None]).sum((0, 2, 3)).argmax()
    return (columns[-1] - columns[0]).item(), COLOURS[colour]


def main(vtctl: Path, folder: Path) -> int:
    def run(*arguments: str) -> bytes:
        done = subprocess.run([vtctl, *arguments], cwd=folder, check=True, stdout=subprocess.PIPE)
        return done.stdout

    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "build").mkdir()
    subprocess.run([ROOT / "tools/draw_shapes.sh", folder / "build/shapes"], check=True)
    for name in ("shapes-vae", "shapes"):
        start = time.monotonic()
        run("run", f"examples/{name}.yaml")
        print(f"{name}: {time.monotonic() - start:.0f} s")
    lines = map(json.loads, (folder / "runs/shapes/metrics.jsonl").read_text().splitlines())
    print("held-out loss:", [round(line["val/loss"], 3) for line in lines if "val/loss" in line])

    moved = coloured = 0
    for seed in range(TRIES):
        colour, (direction, sign) = COLOURS[seed % 3], (("left", -1), ("right", 1))[seed % 2]
        flags = (f"--prompt=a {colour} square moves {direction}", f"--seed={100 + seed}")
        [video] = json.loads(run("sample", "runs/shapes", *flags, "--format=json"))["videos"]
        pixels, seen = measure(video["path"])
        moved += sign * pixels >= LEAST_PIXELS
        coloured += seen == colour
    print(f"of {TRIES} samples, {moved} move as their prompt says, and {coloured} have its colour")
    return 0 if moved >= NEEDED else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(sys.argv[1]).resolve(), Path(scratch)))
