"""Times training steps in vtrain and in PyTorch, in turns, on the same weights and inputs."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import torch
from chart import bar_chart
from sides import Side, serve
from torch.utils import flop_counter
from workloads import Setup, Workload, model_workloads

Shape = tuple[int, ...]
COLUMNS = ("Workload", "vtrain", "Eager", "Compiled", "Speed (range)", "Memory", "Share of matmul")


def workloads_of(options: argparse.Namespace) -> dict[str, Workload]:
    workloads = model_workloads(real=options.device != "cpu")
    if (options.device, options.precision) == ("cpu", "fp32") and options.program.exists():
        from recipe_workloads import recipe_workloads

        workloads |= recipe_workloads()
    return workloads


def setup_of(options: argparse.Namespace, folder: Path, compiled: bool = False) -> Setup:
    return Setup(
        folder, options.program.parent, options.device, options.precision, options.threads, compiled
    )


def matmul_rate(options: argparse.Namespace) -> float:
    """The best FLOP/s of PyTorch's libraries. On a CPU, a convolution reaches oneDNN's products."""
    rows, size = (8192, 512) if options.device == "cpu" else (16384, 8192)
    kind = torch.bfloat16 if options.precision == "bf16" else torch.float32
    x = torch.randn(rows, size, device=options.device, dtype=kind)
    picture = x.view(1, 64, -1, size).permute(0, 3, 1, 2)
    seconds = []
    for number in range(100):
        start = time.perf_counter()
        product = (
            x @ x[:size] if number % 4 == 0 else torch.conv2d(picture, x[:size, :, None, None])
        )
        product[(0,) * product.dim()].item()
        seconds.append(time.perf_counter() - start)
    return 2 * rows * size**2 / min(seconds)


def count_flops(workload: Workload, setup: Setup) -> int:
    """Of the peer's products, convolutions and attention."""

    def attention(query: Shape, key: Shape, *_: Any, **__: Any) -> int:
        return 4 * math.prod(query) * key[-2]

    # PyTorch's own formula takes a grouped convolution for a dense one.
    def convolution_backward(
        gradient: Shape, _: Shape, weight: Shape, *rest: Any, **__: Any
    ) -> int:
        return 2 * math.prod(gradient) * math.prod(weight[1:]) * int(sum(rest[-1][:2]))

    aten = torch.ops.aten
    formulas = {
        aten.convolution_backward: convolution_backward,
        aten._scaled_dot_product_flash_attention_for_cpu: attention,
        aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda _, *shapes, **__: (
            2 * attention(*shapes)
        ),
    }
    step = workload.peer(setup)
    with flop_counter.FlopCounterMode(display=False, custom_mapping=formulas) as counter:
        step()
    return int(counter.get_total_flops())


def compare(name: str, workload: Workload, options: argparse.Namespace, rate: float) -> list[float]:
    """Prints a row, and returns the ratio of each round."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}/compiled"
        peer = [sys.executable, *sys.argv, "--peer", name, folder]
        ours = stack.enter_context(closing(Side(workload.command(setup_of(options, Path(folder))))))
        counting = subprocess.Popen([*peer, "count"], stdout=subprocess.PIPE)
        peers = [stack.enter_context(closing(Side([*peer, "eager"])))]
        flops = int(counting.communicate()[0])
        if options.compile_seconds > 0:
            with suppress(ChildProcessError):
                peers.append(
                    stack.enter_context(closing(Side([*peer, "compiled"], options.compile_seconds)))
                )
        for side in (ours, *peers):
            side.step()
            side.seconds.clear()
            side.forget_peak()
        start = time.monotonic()
        while len(ours.seconds) < options.rounds or time.monotonic() - start < 6:
            for side in (ours, *peers):
                side.step()
        best = min(peers, key=lambda side: statistics.median(side.seconds))
        memory = (
            f"{ours.peak_bytes() / 1e6:,.0f} MB, {ours.peak_bytes() / peers[0].peak_bytes():.2f}x"
        )

    tolerance = 1e-3 if options.precision == "fp32" else 3e-2
    for side in peers:
        # Later steps drift apart, as any two runs do whose sums have another order.
        for own, other in zip(ours.losses[:5], side.losses, strict=False):
            if not math.isclose(own, other, rel_tol=tolerance):
                raise SystemExit(f"{name}: the losses differ: {ours.losses} and {side.losses}")
    ratios = [other / own for own, other in zip(ours.seconds, best.seconds, strict=True)]
    times = [f"{statistics.median(side.seconds):.3f} s" for side in (ours, *peers)]
    speed = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    share = f"{flops / statistics.median(ours.seconds) / rate:.0%}" if flops else ""
    print(
        "|", " | ".join([workload.title, *[*times, "-"][:3], speed, memory, share]), "|", flush=True
    )
    return ratios


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="step_bench, or its place beside model_bench")
    parser.add_argument("names", nargs="*", help="the workloads, by default all")
    parser.add_argument("--device", default="cpu", help="with cuda:0, models have their real sizes")
    parser.add_argument("--precision", choices=("fp32", "bf16"), default="fp32")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="at least")
    parser.add_argument("--compile-seconds", type=float, default=120, help="for torch.compile")
    parser.add_argument("--chart", type=Path, default=Path("build/speed.svg"))
    parser.add_argument("--peer", nargs=3, help=argparse.SUPPRESS)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    torch.set_num_threads(options.threads)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    workloads = workloads_of(options)
    if options.peer:
        name, folder, mode = options.peer
        setup = setup_of(options, Path(folder), compiled=mode == "compiled")
        if mode == "count":
            print(count_flops(workloads[name], setup))
        else:
            serve(lambda: workloads[name].peer(setup))
        return
    if unknown := set(options.names) - workloads.keys():
        raise SystemExit(
            f"no workload is named {', '.join(unknown)}; there are {', '.join(workloads)}"
        )

    rate = matmul_rate(options)
    how = f"{options.device}, {options.precision}, {options.threads} threads"
    title = f"Against PyTorch {torch.__version__}: {how}"
    print(f"{title}; matmul runs at {rate / 1e9:,.0f} GFLOP/s")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|", flush=True)
    ratios = {
        workloads[name].title: compare(name, workloads[name], options, rate)
        for name in options.names or workloads
    }
    options.chart.write_text(bar_chart(title, ratios))
    print(f"The chart is {options.chart}")


if __name__ == "__main__":
    main()
