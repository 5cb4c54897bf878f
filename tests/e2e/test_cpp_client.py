"""The installed CMake package, as another project uses it."""

import os
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
EXAMPLE = CHECKOUT / "examples/cpp-client"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, build):
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run([CHECKOUT / "dev", "install", folder, "coordinator"], check=True)
    return folder


def test_a_coordinator_brings_its_libraries_and_no_libtorch(prefix):
    assert {path.name for path in (prefix / "bin").iterdir()} == {"vt-server", "vtctl"}
    assert not list(prefix.rglob("*torch*"))
    loaded = subprocess.check_output(["ldd", *(prefix / "bin").iterdir()], text=True)
    assert f"{prefix}/bin/../lib/vtrain/lib/libgrpc" in loaded
    assert "not found" not in loaded
    assert os.environ["VT_TOOLCHAIN"] not in loaded


def test_the_example_builds_against_the_package_and_trains(workspace, server, prefix):
    tools = Path(os.environ["VT_TOOLCHAIN"]) / "bin"
    example = workspace.folder / "example"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={tools}/clang++"]
    for arguments in (["-S", EXAMPLE, "-B", example, "-GNinja", *settings], ["--build", example]):
        subprocess.run([tools / "cmake", *arguments], check=True)
    assert f"gRPC_DIR:PATH={prefix}/" in (example / "CMakeCache.txt").read_text()

    workspace.environment["VT_SERVER"] = server.address
    printed = workspace.finish(workspace.start(example / "submit_and_follow", "job.yaml")).stdout
    losses = [float(line.split()[1]) for line in printed.splitlines()]
    assert losses == pytest.approx(workspace.losses(), rel=1e-5)
    assert workspace.weights(".") == workspace.weights()
