"""Measures how fast a real server starts and recovers a job, and what load it carries."""

import json
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HELPER = Path(sys.argv[1]).resolve()
BUILD = HELPER.parents[1]
FOOTAGE = BUILD.parent / "footage"
JOB = f"""\
output: run
resources: {{workers: 2}}
data:
  train: [{{path: {json.dumps(str(FOOTAGE / "clips"))}}}]
  validation: [{{path: {json.dumps(str(FOOTAGE / "held-out"))}}}]
  clip: {{frames: 9, height: 32, width: 32}}
  batch_size: 2
autoencoder:
  model:
    architecture: wan
    config: {{base_dim: 16, z_dim: 16, num_res_blocks: 1}}
optimizer: {{lr: 1e-3}}
train: {{steps: 300, micro_batches: 2, seed: 1}}
eval: {{every: 100}}
checkpoint: {{every: 50, keep: 3}}
"""
Json = dict[str, Any]


class Service:
    def __init__(self, folder: Path, programs: Path, slots: int) -> None:
        self.folder = folder
        flags = ["--state=state", "--listen=127.0.0.1:0", f"--slots={slots}"]
        self.server = subprocess.Popen(
            [programs / "vt-server", *flags],
            cwd=folder,
            env=os.environ | {"VT_INDEX_CACHE": str(folder / "index-cache")},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        assert self.server.stdout
        self.address = self.server.stdout.readline().split()[2]
        self.command = [str(BUILD / "bin/vtctl"), "--server", self.address]

    def vtctl(self, *arguments: str) -> str:
        command = [*self.command, *arguments]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def submit(self, *overrides: str) -> str:
        return self.vtctl("submit", "job.yaml", *(f"--set={value}" for value in overrides))

    def pid(self, job: str, rank: int) -> int:
        return int(json.loads(self.vtctl("get", job, "--format=json"))["ranks"][rank]["pid"])

    @contextmanager
    def events(self, job: str) -> Iterator[Iterator[Json]]:
        """Cancels the job when the block ends."""
        command = [*self.command, "watch", job, "--format=json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as watch:
            assert watch.stdout
            yield map(json.loads, watch.stdout)
            self.vtctl("cancel", job)
            watch.stdout.read()


@contextmanager
def service(stored_jobs: int = 0, stand_ins: int = 0) -> Iterator[Service]:
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        folder, programs = Path(name), BUILD / "bin"
        (folder / "job.yaml").write_text(JOB)
        subprocess.run(
            [HELPER, "fill", "state", "job.yaml", str(stored_jobs)], cwd=name, check=True
        )
        os.sync()
        if stand_ins:
            programs = shutil.copytree(programs, folder / "bin")
            shutil.copy(BUILD / "tests/stand_in_worker", programs / "vt-worker")
        running = Service(folder, programs, stand_ins or 2)
        try:
            yield running
        finally:
            running.server.terminate()
            running.server.wait()


def await_event(events: Iterator[Json], kind: str, attempt: int) -> Json:
    found: Json = next(e for e in events if kind in e and e["attempt"] == attempt)[kind]
    return found


def summary(seconds: list[float]) -> str:
    return f"median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s"


def measure_start(running: Service) -> None:
    for label, overrides in ("with", []), ("without", ["data.validation=[]"]):
        seconds = []
        for trial in range(7):
            shutil.rmtree(running.folder / "index-cache", ignore_errors=True)
            start = time.monotonic()
            with running.events(running.submit(f"output={label}-{trial}", *overrides)) as events:
                await_event(events, "step", attempt=1)
                seconds.append(time.monotonic() - start)
        print(f"Submit to first step, {label} an evaluation before it: {summary(seconds)}")


def measure_kills(running: Service) -> None:
    job = running.submit("output=killed")
    seconds = []
    with running.events(job) as events:
        await_event(events, "step", attempt=1)
        for attempt in range(1, 51):
            # Without progress between two kills, the second would be answered with a back-off.
            running.vtctl("save", job)
            await_event(events, "checkpoint", attempt)
            victim = running.pid(job, attempt % 2)
            start = time.monotonic()
            os.kill(victim, signal.SIGKILL)
            await_event(events, "step", attempt + 1)
            seconds.append(time.monotonic() - start)
    quick = sum(taken <= 2 for taken in seconds)
    print(f"kill -9 to next step: {quick} of 50 within 2 s; {summary(seconds)}")


def measure_freezes(running: Service) -> None:
    deadline = 5
    job = running.submit("output=frozen", f"recovery.silence_seconds={deadline}")
    seconds = []
    with running.events(job) as events:
        await_event(events, "step", attempt=1)
        for attempt in range(1, 5):
            running.vtctl("save", job)
            await_event(events, "checkpoint", attempt)
            victim = running.pid(job, attempt % 2)
            start = time.monotonic()
            os.kill(victim, signal.SIGSTOP)
            message = await_event(events, "state_changed", attempt)["message"]
            assert message.startswith(f"worker {attempt % 2} gave no sign"), message
            await_event(events, "step", attempt + 1)
            seconds.append(time.monotonic() - start - deadline)
    print(f"A frozen worker, named; from its deadline to the next step: {summary(seconds)}")


def measure_load(stored_jobs: int) -> None:
    jobs, rate = 50, 100
    os.environ["STEPS_PER_SECOND"] = str(rate)
    with service(stored_jobs, stand_ins=jobs) as running:
        for number in range(jobs):
            running.submit(f"output={number}", "resources.workers=1", "train.steps=1000000")
        lines = subprocess.check_output([HELPER, "watch", running.address, "30"], text=True)
        status = Path(f"/proc/{running.server.pid}/status").read_text()
    figures = {name: [*map(float, rest)] for name, *rest in map(str.split, lines.splitlines())}
    taken, delivered = figures.pop("rate")
    [peak] = re.findall(r"VmHWM:\s+(\d+)", status)
    print(
        f"{stored_jobs} stored jobs, {jobs} running, 200 watchers: {taken:.0f} events/s in,"
        f" {delivered:.0f} out; at most {int(peak) * 1024 / 1e6:.0f} MB resident"
    )
    for name, (median, p99) in figures.items():
        print(f"  {name}: median {median * 1000:.1f} ms, p99 {p99 * 1000:.1f} ms")


def main() -> None:
    parts = sys.argv[2:] or ["start", "kill", "freeze", "load"]
    for part, measure in (
        ("start", measure_start),
        ("kill", measure_kills),
        ("freeze", measure_freezes),
    ):
        if part in parts:
            with service() as running:
                measure(running)
    if "load" in parts:
        measure_load(10_000)
        measure_load(100_000)


if __name__ == "__main__":
    main()
