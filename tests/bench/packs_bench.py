"""Measures how full packs are, and how a step's time and memory grow with a pack's length."""

import statistics

from engine_bench import results


def main() -> None:
    print("Lance's mixture of tasks at its real sizes, 1,600 packs")
    for tokens in (16384, 36864, 65536):
        [(fill, samples, oversize, seconds)] = results("fill", str(tokens))
        print(
            f"{tokens:,} tokens: {fill:.1%} full, {samples:.1f} samples in each, "
            f"{oversize:.2f} too long for each that is packed, planned in {seconds * 1e3:.1f} ms"
        )
    print("A step on one pack of samples of 1,024 tokens; in brackets, for each token")
    first: list[float] = []
    for tokens in (4096, 10240, 20480, 40960, 65536):
        seconds, peak = map(statistics.median, zip(*results("step", str(tokens)), strict=True))
        first = first or [seconds / tokens, peak / tokens]
        print(
            f"{tokens:,} tokens: {seconds:.2f} s ({seconds / tokens / first[0]:.2f}x), "
            f"{peak / 1e6:.0f} MB ({peak / tokens / first[1]:.2f}x)"
        )


if __name__ == "__main__":
    main()
