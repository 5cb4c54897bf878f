"""Each way to install vtrain gives programs that train with nothing of the build left."""

import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
VERSION = re.search(r"project\(vtrain VERSION (\S+)", (CHECKOUT / "CMakeLists.txt").read_text())[1]
PROGRAMS = {"vtctl", "vt-server", "vt-keeper", "vt-worker", "vt-data", "vt-decoder"}
GLIBC = re.compile(r"(ld-linux.*|lib(c|dl|m|mvec|pthread|resolv|rt|util))\.so\.\d")
JOB = """\
output: run
resources: {workers: 2}
data:
  train: [{path: clips}]
  validation: [{path: held-out}]
  clip: {frames: 9, height: 32, width: 32}
  batch_size: 2
autoencoder:
  model:
    architecture: wan
    config: {base_dim: 16, z_dim: 16, num_res_blocks: 1}
  loss: {perceptual_weight: 0, kl_weight: 1e-6}
optimizer: {lr: 1e-3}
train: {steps: 4, micro_batches: 2, seed: 1, precision: fp32, parallel: ddp}
eval: {every: 100}
checkpoint: {every: 50, keep: 3}
"""


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="session")
def from_checkout(tmp_path_factory, build):
    prefix = tmp_path_factory.mktemp("checkout") / "a prefix"
    run(CHECKOUT / "dev", "install", prefix)
    return prefix


@pytest.fixture(scope="session")
def from_git_url(tmp_path_factory, build):
    folder = tmp_path_factory.mktemp("git")
    run("git", "clone", "--quiet", CHECKOUT.as_uri(), folder / "clone")
    run(folder / "clone/dev", "install", "prefix", cwd=folder)
    shutil.rmtree(folder / "clone")
    return folder / "prefix"


@pytest.fixture(scope="session")
def from_conda(tmp_path_factory, build):
    folder = tmp_path_factory.mktemp("conda")
    channel = os.environ.get("VT_CONDA_CHANNEL")  # To check a package that is already built.
    if channel is None:
        run(CHECKOUT / "dev", "conda")
        channel = (CHECKOUT / "build/conda").as_uri()
    assert not list(CHECKOUT.glob("build/conda/bld/*/work/build"))
    channels = ["--override-channels", "-c", channel, "-c", "conda-forge"]
    create = [os.environ["VT_CONDA_CLIENT"], "create", "--yes", "--quiet", *channels]
    run(*create, "--prefix", folder / "prefix", f"vtrain={VERSION}=cpu*")
    return folder / "prefix"


@pytest.fixture
def use(workspace):
    """Makes the workspace run the programs of a prefix, with no toolchain on PATH."""

    def use_prefix(prefix):
        workspace.programs = prefix / "bin"
        workspace.environment["PATH"] = os.defpath
        del workspace.environment["PYTHONPATH"]
        (workspace.folder / "job.yaml").write_text(JOB)

    return use_prefix


def assert_trained(workspace):
    assert len(workspace.losses()) == 4
    assert all(map(math.isfinite, workspace.losses()))
    assert workspace.weights()


@pytest.mark.parametrize("way", ["from_checkout", "from_git_url", "from_conda"])
def test_it_trains_on_its_own_libraries(way, request, workspace, use):
    prefix = request.getfixturevalue(way)
    for name in PROGRAMS:
        assert run(prefix / "bin" / name, "--version") == VERSION + "\n"
        loaded = map(Path, re.findall(r"=> (.+) \(", run("ldd", prefix / "bin" / name)))
        outside = [path for path in loaded if not path.resolve().is_relative_to(prefix)]
        assert [path for path in outside if not GLIBC.fullmatch(path.name)] == []
    use(prefix)
    workspace.train()
    assert_trained(workspace)


def test_a_prefix_gets_nothing_of_other_packages(from_checkout):
    assert {path.name for path in (from_checkout / "bin").iterdir()} == PROGRAMS
    for folder in ("include", "lib/cmake", "share"):
        assert [path.name for path in (from_checkout / folder).iterdir()] == ["vtrain"]


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_the_client_installs_with_pip_and_trains(
    source, from_checkout, workspace, use, start_server
):
    [wheel] = CHECKOUT.glob("build/python/*.whl")
    url = f"vtrain @ git+{CHECKOUT.as_uri()}#subdirectory=client/python"
    use(from_checkout)
    venv = workspace.folder / "venv"
    alone = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(sys.executable, "-m", "venv", venv, env=alone)
    run(venv / "bin/pip", "install", "--quiet", wheel if source == "wheel" else url, env=alone)
    assert run(venv / "bin/vtrain-wandb", "--version", env=alone) == VERSION + "\n"

    workspace.environment["VT_SERVER"] = start_server().address
    program = "import vtrain; c = vtrain.Client(); c.wait(c.submit('job.yaml').id)"
    workspace.finish(workspace.start(venv / "bin/python", "-c", program))
    assert_trained(workspace)
