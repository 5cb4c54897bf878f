"""How `./dev install` replaces a prefix's libraries, with a stand-in for the conda client."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / "tools"
CLIENT = """\
#!/bin/sh
# create --yes --quiet --prefix FOLDER --file LIST
mkdir "$5" "$5/conda-meta" && tail -n 1 "$7" >"$5/library" && eval "$THEN"
"""
INSTALL = 'source "$1/environments.sh"; source "$1/packages.sh"; install_runtime "$2" "$3"'


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "a prefix/lib/vtrain"


@pytest.fixture
def install(tmp_path, folder):
    (tmp_path / "micromamba").touch(0o700)
    (tmp_path / "micromamba").write_text(CLIENT)

    def run(version, then="true"):
        return subprocess.run(
            ["bash", "-euc", INSTALL, "dev", TOOLS, folder, f"@EXPLICIT\n{version}"],
            env={"PATH": f"{tmp_path}:{os.defpath}", "HOME": str(tmp_path), "THEN": then},
            start_new_session=True,  # `kill 0` then reaches only this installation.
            capture_output=True,
            text=True,
            check=False,
        )

    return run


def assert_holds_only(folder, version):
    assert (folder / "library").read_text() == version + "\n"
    assert list(folder.parent.iterdir()) == [folder]


def test_other_libraries_replace_the_installed_ones_and_the_same_do_not(install, folder):
    assert install("old").returncode == 0
    assert install("old", then="false").returncode == 0
    assert install("new").returncode == 0
    assert_holds_only(folder, "new")


@pytest.mark.parametrize("failure", ["false", "kill -TERM 0"])
def test_a_failed_upgrade_leaves_the_old_libraries(install, folder, failure):
    install("old")
    assert install("new", then=failure).returncode != 0
    assert_holds_only(folder, "old")


def test_the_next_installation_mends_one_that_was_killed(install, folder):
    install("old")
    assert install("new", then="kill -KILL 0").returncode == -signal.SIGKILL
    assert install("old", then="false").returncode == 0
    assert_holds_only(folder, "old")


def test_a_failed_first_installation_leaves_nothing(install, folder):
    assert "could not install the libraries" in install("new", then="false").stderr
    assert list(folder.parent.iterdir()) == []


def test_someone_elses_environment_is_left_alone(install, folder):
    (folder / "conda-meta").mkdir(parents=True)
    (folder / "library").write_text("theirs\n")
    assert "is not vtrain's" in install("new").stderr
    assert_holds_only(folder, "theirs")
