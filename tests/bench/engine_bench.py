"""Measures each parallel preset's memory, and how long a save stalls training."""

import statistics
import subprocess
import sys


def results(*arguments: str) -> list[list[float]]:
    lines = subprocess.check_output([sys.argv[1], *arguments], text=True).splitlines()
    return [[*map(float, line.split()[1:])] for line in lines if line.startswith("result ")]


def main() -> None:
    print("Tensor memory of one of 4 workers, Wan 2.1 VAE on a tiny clip: between steps; peak")
    memory = {
        name: results("memory", name)[0] for name in ("ddp", "zero1", "zero2", "hsdp", "fsdp")
    }
    for name, figures in memory.items():
        pairs = zip(figures, memory["ddp"], strict=True)
        print(
            f"{name}: " + "; ".join(f"{own / 1e6:.0f} MB, {own / ddp:.2f}x" for own, ddp in pairs)
        )
    size, copy, stall, whole = map(statistics.median, zip(*results("save"), strict=True))
    print(
        f"Saving {size / 1e9:.2f} GB stalls training for {stall:.3f} s, {stall / copy:.2f}x a plain"
        f" copy ({copy:.3f} s), and is on disk after {whole:.1f} s"
    )


if __name__ == "__main__":
    main()
