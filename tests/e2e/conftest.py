"""Fixtures that run the three real programs, on loopback only."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import pytest

JOB = """\
output: run
resources: {workers: 2, threads: 1}
data:
  train: [{path: clips}]
  validation: [{path: held-out}]
  clip: {frames: 5, height: 16, width: 16}
  batch_size: 2
autoencoder:
  model:
    architecture: wan
    config: {base_dim: 4, num_res_blocks: 1}
optimizer: {lr: 1e-3}
train: {steps: 10, micro_batches: 2, seed: 1}
eval: {every: 5}
checkpoint: {every: 4, keep: 2}
"""
PATIENCE_SECONDS = 120


class Workspace:
    """A folder with videos and job.yaml, and the programs started in it."""

    def __init__(self, folder, build):
        self.folder = folder
        self.build = build
        self.programs = build / "bin"
        self.processes = []
        self.environment = {
            **{k: v for k, v in os.environ.items() if not k.startswith(("HF_", "VT_"))},
            "XDG_CONFIG_HOME": str(folder / "config"),
            "VT_INDEX_CACHE": str(folder / ".index-cache"),
            "HF_HOME": str(folder / "hf"),
            "HF_HUB_OFFLINE": "1",
        }

    def start(self, program, *arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [self.programs / program, *arguments]
        process = subprocess.Popen(
            command, cwd=self.folder, env=self.environment, text=True, **options
        )
        self.processes.append(process)
        return process

    def finish(self, process, code=0):
        output, errors = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode == code, errors
        return subprocess.CompletedProcess(process.args, code, output, errors)

    def vtctl(self, *arguments, code=0):
        return self.finish(self.start("vtctl", *arguments), code)

    @staticmethod
    def job(*overrides):
        return ["job.yaml", *(f"--set={override}" for override in overrides)]

    def train(self, *overrides, code=0):
        return self.vtctl("run", *self.job(*overrides), code=code)

    def metrics(self, run="run"):
        path = self.folder / run / "metrics.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [json.loads(line) for line in lines]

    def losses(self, run="run"):
        return [line["loss"] for line in self.metrics(run) if "loss" in line]

    def weights(self, run="run"):
        return (self.folder / run / "final/diffusion_pytorch_model.safetensors").read_bytes()

    @staticmethod
    def wait_until(condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.02)
        return result

    def running(self, program="vt-worker"):
        """The live processes of that name in this folder, whoever started them, oldest first."""
        return [
            process
            for process in psutil.process_iter(["name", "cwd"])
            if process.info == {"name": program, "cwd": str(self.folder)}
        ]

    def worker(self, rank):
        [found] = [p for p in self.running() if f"--rank={rank}" in p.cmdline()]
        return found

    def fault(self, rule):
        """Applies a rule of support/fault_shim.cc. Call it first before the programs start."""
        self.environment["LD_PRELOAD"] = str(self.build / "tests/libfault_shim.so")
        (self.folder / "fault").write_text(rule)

    def use_stand_in_worker(self, **settings):
        self.programs = self.folder / "bin"
        self.programs.mkdir()
        for name in ("vtctl", "vt-server", "vt-keeper", "vt-data", "vt-decoder"):
            shutil.copy(self.build / "bin" / name, self.programs)
        shutil.copy(self.build / "tests/stand_in_worker", self.programs / "vt-worker")
        self.environment |= settings

    def close(self):
        for process in self.processes:
            process.terminate()
        for process in self.running():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for process in self.processes:
            process.communicate(timeout=PATIENCE_SECONDS)


class Server:
    def __init__(self, workspace, *flags):
        self.workspace = workspace
        self.flags = flags
        self.address = "127.0.0.1:0"
        self.start()

    def start(self):
        arguments = ["--state=state", f"--listen={self.address}", "--metrics-listen=127.0.0.1:0"]
        if not any(flag.startswith("--slots") for flag in self.flags):
            arguments.append("--slots=2")
        self.process = self.workspace.start("vt-server", *arguments, *self.flags, stderr=None)
        self.address = re.search(r"listening on (\S+)", self.process.stdout.readline())[1]
        self.metrics_url = self.process.stdout.readline().split()[-1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def vtctl(self, *arguments, code=0):
        return self.workspace.vtctl("--server", self.address, *arguments, code=code)

    def submit(self, *overrides):
        output = self.vtctl("submit", *self.workspace.job(*overrides)).stdout
        assert re.fullmatch(r"job-[0-9a-f]{8}\n", output)
        return output.strip()

    def get(self, job):
        return json.loads(self.vtctl("get", job, "--format", "json").stdout)

    def scrape_text(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(self.metrics_url) as response:
            return response.read().decode()

    def grpcurl(self, *arguments, token=None, request=""):
        security = ["-plaintext"]
        for flag in self.flags:
            if flag.startswith("--tls-cert="):
                security = ["-cacert", flag.partition("=")[2]]
        header = ["-H", f"authorization: Bearer {token}"] if token else []
        program = Path(sys.executable).with_name("grpcurl")
        command = [program, *security, *header, "-emit-defaults", "-d", "@", self.address]
        return subprocess.run(
            [*command, *arguments], input=request, capture_output=True, text=True, check=False
        )

    def call(self, method, token=None, **request):
        """Calls through grpcurl. Returns the first response, or "Code: message"."""
        name = method if "/" in method else f"vtrain.v1.JobService/{method}"
        result = self.grpcurl(name, token=token, request=json.dumps(request))
        if result.returncode == 0:
            return json.JSONDecoder().raw_decode(result.stdout)[0]
        return ": ".join(re.search(r"Code: (\w+)\s+Message: (.*)", result.stderr).groups())

    def await_job(self, job, condition):
        return self.workspace.wait_until(lambda: condition(now := self.get(job)) and now)

    def await_state(self, job, state):
        return self.await_job(job, lambda now: now["state"] == f"JOB_STATE_{state}")

    def events(self, job, code=0):
        """Waits for the job's end, and checks that its log has no gap."""
        lines = self.vtctl("watch", job, "--format=json", code=code).stdout.splitlines()
        events = [json.loads(line) for line in lines]
        assert [int(event["cursor"]) for event in events] == list(range(1, len(events) + 1))
        return events


@pytest.fixture
def start_server(workspace):
    """Starts a vt-server with more flags."""
    return lambda *flags: Server(workspace, *flags)


@pytest.fixture(scope="session")
def certificate(tmp_path_factory, build):
    """A folder with cert.pem, which signs itself and is valid for 127.0.0.1, and key.pem."""
    folder = tmp_path_factory.mktemp("tls")
    options = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=vtrain-test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem -quiet"
    )
    openssl = Path(os.environ["VT_TOOLCHAIN"]) / "bin/openssl"
    subprocess.run([openssl, *options.split()], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="session")
def videos(tmp_path_factory, build):
    folder = tmp_path_factory.mktemp("videos")
    ffmpeg = Path(os.environ["VT_TOOLCHAIN"]) / "bin/ffmpeg"
    sources = {
        "clips/a": "testsrc2=r=25",
        "clips/b": "mandelbrot=r=25",
        "held-out/c": "testsrc2=r=3",
    }
    for name, source in sources.items():
        (folder / name).parent.mkdir(exist_ok=True)
        options = f"-v error -f lavfi -i {source}:size=64x48 -frames:v 16 -pix_fmt yuv420p"
        subprocess.run([ffmpeg, *options.split(), folder / f"{name}.mp4"], check=True)
    return folder


@pytest.fixture
def workspace(tmp_path, build, videos):
    for name in ("clips", "held-out"):
        (tmp_path / name).symlink_to(videos / name)
    (tmp_path / "job.yaml").write_text(JOB)
    opened = Workspace(tmp_path, build)
    yield opened
    opened.close()


@pytest.fixture
def server(workspace):
    return Server(workspace)
