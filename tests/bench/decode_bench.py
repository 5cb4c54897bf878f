"""Decodes the same random clips with a DecoderPool and with torchcodec, taking turns."""

import argparse
import itertools
import json
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
import torchcodec
from torchcodec.decoders import VideoDecoder
from torchcodec.transforms import CenterCrop, Resize

FRAMES = 17
SIZE = 256
LARGEST_MEAN_DIFFERENCE = 3  # Of 255. torchcodec scales bilinearly, and vtrain bicubically.
COPIES = 40  # More files than a decoder keeps open.


class Clip(NamedTuple):
    path: Path
    first: int


class Pool:
    """The decode_bench program."""

    def __init__(self, program: Path) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([program], stdin=pipe, stdout=pipe, text=True)

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def decode(self, clips: Sequence[Clip], output: Path | str = "", frames: int = FRAMES) -> float:
        """Returns the seconds that passed."""
        assert self._process.stdout
        words = [frames, SIZE, str(output), len(clips)]
        words += [word for clip in clips for word in (clip.first, str(clip.path))]
        quoted = (json.dumps(word, ensure_ascii=False) for word in words)
        print(*quoted, file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())

    def _threads(self) -> list[Path]:
        own = psutil.Process(self._process.pid)
        return [
            thread
            for process in (own, *own.children())
            for thread in Path(f"/proc/{process.pid}/task").iterdir()
        ]

    def cpu_seconds(self) -> float:
        """Of the program and its decoders, with the kernel's share."""
        return sum(int((t / "schedstat").read_text().split()[0]) for t in self._threads()) / 1e9

    def decoder_peak_mib(self) -> float:
        status = (self._threads()[-1] / "status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) / 1024


class Torchcodec:
    """One of torchcodec's ways to a clip. Like a DecoderPool, it keeps its last file open."""

    def __init__(self, video: Path, scaler: str, seek_mode: str) -> None:
        self.name = f"{scaler}, {seek_mode} seeks"
        metadata = VideoDecoder(video).metadata
        scale = SIZE / min(metadata.height, metadata.width)
        self._cover = (round(metadata.height * scale), round(metadata.width * scale))
        own = [Resize(self._cover), CenterCrop((SIZE, SIZE))] if scaler == "transforms" else None
        self._options = {"seek_mode": seek_mode, "transforms": own, "num_ffmpeg_threads": 1}
        self._path: Path | None = None
        self._decoder: Any = None

    def decode(self, clip: Clip) -> torch.Tensor:
        """[frames, 3, height, width]"""
        if clip.path != self._path:
            self._path, self._decoder = clip.path, VideoDecoder(clip.path, **self._options)
        frames = self._decoder.get_frames_in_range(clip.first, clip.first + FRAMES).data
        if self._options["transforms"]:
            return frames
        # Cropping first saves work, and on bytes with channels last, this scaler is vectorised.
        side = min(frames.shape[2:])
        top, left = (round(round((length - SIZE) / 2) * side / SIZE) for length in self._cover)
        square = frames[:, :, top : top + side, left : left + side]
        return torch.nn.functional.interpolate(square, SIZE, mode="bilinear", antialias=True)

    def decode_all(self, clips: Sequence[Clip]) -> None:
        for clip in clips:
            self.decode(clip)


def rate(
    decode: Callable[[Sequence[Clip]], object], clock: Callable[[], float], clips: Sequence[Clip]
) -> float:
    start = clock()
    decode(clips)
    return len(clips) / (clock() - start)


def check_pixels(pool: Pool, peers: list[Torchcodec], clip: Clip, scratch: Path) -> float:
    # The files do not state their colour matrix, and for HD video the two sides guess differently.
    tagged = scratch / f"tagged-{clip.path.name}"
    tag = ["-c", "copy", "-bsf:v", "h264_metadata=matrix_coefficients=1"]
    subprocess.run(["ffmpeg", "-v", "error", "-i", clip.path, *tag, tagged], check=True)
    clip = Clip(tagged, clip.first)
    pool.decode([clip], scratch / "clip")
    ours = torch.frombuffer(bytearray((scratch / "clip").read_bytes()), dtype=torch.uint8)
    ours = ours.view(FRAMES, SIZE, SIZE, 3).permute(0, 3, 1, 2).float()
    worst = max(float((peer.decode(clip) - ours).abs().mean()) for peer in peers)
    if worst > LARGEST_MEAN_DIFFERENCE:
        raise SystemExit(f"{clip.path.name}: the pixels differ by {worst:.1f} levels on average")
    return worst


def compare(options: argparse.Namespace, video: Path, scratch: Path) -> None:
    ways = itertools.product(("transforms", "interpolate"), ("exact", "approximate"))
    peers = [Torchcodec(video, *way) for way in ways]
    starts = range(len(VideoDecoder(video)) - FRAMES + 1)
    copies = [Path(shutil.copy(video, scratch / f"{i}-{video.name}")) for i in range(COPIES)]
    draw = random.Random(0)
    with Pool(options.program) as pool:
        difference = check_pixels(pool, peers, Clip(video, draw.choice(starts)), scratch)
        print(f"{video.name}: pixels differ by {difference:.1f} levels on average")
        for label, files in (("file kept open", [video]), ("a new file each clip", copies)):
            paths = itertools.cycle(files)
            ours: list[float] = []
            theirs: dict[str, list[float]] = {peer.name: [] for peer in peers}
            for _ in range(options.rounds):
                clips = [Clip(next(paths), draw.choice(starts)) for _ in range(options.clips)]
                ours.append(rate(pool.decode, pool.cpu_seconds, clips))
                for peer in peers:
                    theirs[peer.name].append(rate(peer.decode_all, time.process_time, clips))
            means = {name: statistics.harmonic_mean(rates) for name, rates in theirs.items()}
            own = statistics.harmonic_mean(ours)
            print(f"  {label}: vtrain {own:.1f}")
            for name in sorted(means, key=means.__getitem__, reverse=True):
                ratios = [a / b for a, b in zip(ours, theirs[name], strict=True)]
                print(
                    f"    torchcodec ({name}) {means[name]:.1f}: vtrain is {own / means[name]:.2f}x"
                    f" as fast ({min(ratios):.2f} to {max(ratios):.2f})"
                )


def measure_start_and_memory(program: Path, scratch: Path) -> None:
    def make(name: str, size: str, frames: int) -> Path:
        source = ["-f", "lavfi", "-i", f"testsrc2=size={size}", "-frames:v", str(frames)]
        command = ["ffmpeg", "-v", "error", *source, "-preset", "veryfast", str(scratch / name)]
        subprocess.run(command, check=True)
        return scratch / name

    tiny = [Clip(make("tiny.mp4", "64x48", 1), 0)]
    starts = []
    for _ in range(9):
        with Pool(program) as pool:
            starts.append(pool.decode(tiny, frames=1) - pool.decode(tiny, frames=1))
            idle = pool.decoder_peak_mib()
    print(f"A decoder starts in {statistics.median(starts) * 1000:.0f} ms and {idle:.0f} MiB")
    large = [Clip(make("4k.mp4", "3840x2160", 4 * FRAMES), 0)]
    for frames in (FRAMES, 4 * FRAMES):
        with Pool(program) as pool:
            pool.decode(large, frames=frames)
            print(f"{frames} frames of 4K H.264: a peak of {pool.decoder_peak_mib():.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="the decode_bench program")
    parser.add_argument("--footage", type=Path, default=Path("build/sample-videos"))
    parser.add_argument("--clips", type=int, default=12, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print(
        f"Random {FRAMES}x{SIZE}x{SIZE} clips per CPU-second, on one thread;"
        f" torchcodec {torchcodec.__version__} in four ways, the fastest first"
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("bigbuckbunny.mp4", "bikes.mp4"):
            compare(options, options.footage / name, Path(scratch))
        measure_start_and_memory(options.program, Path(scratch))


if __name__ == "__main__":
    main()
