"""The installed CMake package, as another project uses it."""

import os
import subprocess
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/cpp-client"


def test_the_example_builds_against_the_package_and_trains(workspace, server, build):
    tools = Path(os.environ["VT_TOOLCHAIN"]) / "bin"
    prefix, example = workspace.folder / "prefix", workspace.folder / "example"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={tools}/clang++"]
    for arguments in (
        ["--install", build, "--prefix", prefix],
        ["-S", EXAMPLE, "-B", example, "-GNinja", *settings],
        ["--build", example],
    ):
        subprocess.run([tools / "cmake", *arguments], check=True)

    workspace.environment["VT_SERVER"] = server.address
    printed = workspace.finish(workspace.start(example / "submit_and_follow", "job.yaml")).stdout
    losses = [float(line.split()[1]) for line in printed.splitlines()]
    assert losses == pytest.approx(workspace.losses(), rel=1e-5)
    assert workspace.weights(".") == workspace.weights()
