"""What a second worker gains, what being watched costs, and whether memory stays flat."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

PROGRAMS = Path(sys.argv[1]).resolve().parent
JOB = f"""\
output: run
resources: {{threads: 1}}
data:
  train: [{{path: {json.dumps(str(PROGRAMS.parents[1] / "footage/clips"))}}}]
  clip: {{frames: 9, height: 64, width: 64}}
  batch_size: 1
autoencoder:
  model: {{architecture: wan, config: {{base_dim: 32}}}}
optimizer: {{lr: 1e-4}}
train: {{steps: 16}}
"""
SMALL = (
    "data.clip={frames: 5, height: 32, width: 32}",
    "autoencoder.model.config={base_dim: 16, num_res_blocks: 1}",
)
ROUNDS = 3


def settings(output: str, *overrides: str) -> list[str]:
    shutil.rmtree(output, ignore_errors=True)
    return ["job.yaml", *(f"--set={value}" for value in (f"output={output}", *overrides))]


def start(*command: str) -> subprocess.Popen[bytes]:
    quiet = subprocess.DEVNULL
    return subprocess.Popen([PROGRAMS / command[0], *command[1:]], stdout=quiet, stderr=quiet)


def steps_of(process: subprocess.Popen[bytes], output: str) -> list[dict[str, float]]:
    if process.wait() != 0:
        raise SystemExit(f"{process.args!r} failed")
    lines = map(json.loads, Path(output, "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if "loss" in line]


def step_seconds(process: subprocess.Popen[bytes], output: str) -> float:
    """Later steps find their frames in the cache."""
    steps = steps_of(process, output)
    return statistics.median(step["step_seconds"] for step in steps[len(steps) // 3 :])


def summary(shares: list[float]) -> str:
    return f"{statistics.median(shares):.1%} ({min(shares):.1%} to {max(shares):.1%})"


def measure_workers() -> None:
    together, apart = [], []
    for _ in range(ROUNDS):
        alone = step_seconds(start("vtctl", "run", *settings("a")), "a")
        both = start("vtctl", "run", *settings("a", "resources.workers=2"))
        together.append(alone / step_seconds(both, "a"))
        jobs = {name: start("vtctl", "run", *settings(name)) for name in "ab"}
        apart.append(alone / max(step_seconds(job, name) for name, job in jobs.items()))
    print(f"2 workers against 1, at {alone:.2f} s a step: {summary(together)}")
    print(f"The machine's limit, from two separate jobs at once: {summary(apart)}")


def cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/stat")
    fields = [task.read_text().rpartition(")")[2].split() for task in tasks]
    return sum(int(own[11]) + int(own[12]) for own in fields) / os.sysconf("SC_CLK_TCK")


def watched_step(job: list[str]) -> tuple[float, float]:
    """With a watcher, and a scrape each second. Also the server's share of a core."""
    flags = ["--state=state", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    with subprocess.Popen(
        [PROGRAMS / "vt-server", *flags],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as server:
        try:
            assert server.stdout
            address, scrapes = (server.stdout.readline().split()[2] for _ in range(2))
            watcher, began = start("vtctl", "--server", address, "run", *job), time.monotonic()
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            while watcher.poll() is None:
                direct.open(scrapes).read()
                time.sleep(1)
            return step_seconds(watcher, "a"), cpu_seconds(server.pid) / (time.monotonic() - began)
        finally:
            server.terminate()


def measure_watching() -> None:
    costs, shares = [], []
    job = (*SMALL, "train.steps=150")
    for _ in range(2 * ROUNDS + 1):
        off = step_seconds(start("vt-worker", "train", *settings("a", *job)), "a")
        on, share = watched_step(settings("a", *job))
        costs.append(on / off - 1)
        shares.append(share)
    print(f"Streaming and Prometheus add to a step of {off:.3f} s: {summary(costs)}")
    print(f"The server's share of a core: {summary(shares)}")


def measure_memory() -> None:
    job = settings("a", *SMALL, "train.steps=2000", "checkpoint.every=100", "resources.threads=2")
    steps = steps_of(start("vtctl", "run", *job), "a")
    for step in (500, 1000, 1500, 2000):
        print(f"Peak memory by step {step}: {steps[step - 1]['peak_memory_bytes'] / 1e6:.1f} MB")


def main() -> None:
    parts = {"workers": measure_workers, "watching": measure_watching, "memory": measure_memory}
    with tempfile.TemporaryDirectory(dir=PROGRAMS.parent) as folder:
        os.chdir(folder)
        Path("job.yaml").write_text(JOB)
        for name in sys.argv[2:] or parts:
            parts[name]()


if __name__ == "__main__":
    main()
