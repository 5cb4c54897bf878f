"""Each side of a comparison is a process of its own, which takes a step whenever it is asked."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import torch


def kilobytes(status: str, name: str) -> float:
    return float(status.partition(f"{name}:")[2].split()[0])


class Side:
    """With `patience`, it may fail quietly, and has that many seconds for its first step."""

    def __init__(self, command: Sequence[str | Path], patience: float | None = None) -> None:
        pipe, errors = subprocess.PIPE, subprocess.DEVNULL if patience else None
        self.process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=errors, text=True, start_new_session=True
        )
        self.seconds: list[float] = []
        self.losses: list[float] = []
        self.gpu_bytes = 0.0
        self.baseline = kilobytes(self.line("VmRSS"), "VmRSS")
        self.line("ready")
        deadline = threading.Timer(patience or 1e6, self.close)
        deadline.start()
        try:
            self.step()
        finally:
            deadline.cancel()
        self.seconds.clear()

    def line(self, start: str) -> str:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith(start):
                return str(line)
        raise ChildProcessError(f"{self.process.args!r} ended early")

    def step(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        seconds, loss, self.gpu_bytes = map(float, self.line("step ").split()[1:])
        # Its idle threads would spin on, in the next side's time.
        self.process.send_signal(signal.SIGSTOP)
        self.seconds.append(seconds)
        self.losses.append(loss)

    def forget_peak(self) -> None:
        """That of starting, and of compiling."""
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")

    def peak_bytes(self) -> float:
        """On the CPU, what it adds to what it held with its libraries loaded."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return self.gpu_bytes or (kilobytes(status, "VmHWM") - self.baseline) * 1024

    def close(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)  # With any compilers.
        self.process.wait()


def serve(prepare: Callable[[], Callable[[], float]]) -> None:
    """Answers as model_bench.cc does. `prepare` gives what takes a step and returns its loss."""
    torch.optim.AdamW([torch.zeros(1)]).step()  # Its first use imports much more of PyTorch.
    print(Path("/proc/self/status").read_text(), flush=True)
    step = prepare()
    print("ready", flush=True)
    for _ in sys.stdin:
        start = time.perf_counter()
        loss = step()
        peak = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
        print("step", time.perf_counter() - start, loss, peak, flush=True)
