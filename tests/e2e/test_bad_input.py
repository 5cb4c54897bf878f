"""Mistakes get one line that names the cause, before anything is written."""

import socket

import pytest

CASES = [
    ("trian.steps=1", "trian: unknown key; did you mean 'train'?"),
    ("data.train[0].path=nowhere", "nowhere does not exist"),
    ("data.validation[0].path=empty", "empty holds no videos"),
    ("data.clip.frames=33", "job.yaml:4: data.train[0].path: no usable video among 2 files"),
    ("data.clip.frames=8", "cannot take 8; it needs 1 more than a multiple of 4, such as 5 or 9"),
    ("data.clip.width=30", "cannot take 30; it needs a multiple of 8, such as 24 or 32"),
    ("data.clip.height=4", "such as 8"),
    ("autoencoder.model.architecture=wann", "'wann' is not an autoencoder that vtrain has"),
    ("autoencoder.model.config.basedim=8", "config.basedim: unknown key; did you mean 'base_dim'?"),
    ("autoencoder.model.from=empty", "empty has no config.json"),
    ("autoencoder.model.from=hf://owner", "is not of the form hf://owner/repo"),
    ("resources.workers=3", "3 does not divide train.micro_batches"),
    ("optimizer.freeze=[encodr.*]", "optimizer.freeze: 'encodr.*' matches no parameter"),
    ("train.recompute=[head]", "train.recompute: 'head' matches no block"),
    ("checkpoint.best_metric=psnr", "the nearest is 'val/psnr'"),
    ("init_from=[{checkpoint: empty}]", "empty is neither a checkpoint nor a run"),
    ("output=clips", "but no vtrain run"),
]


@pytest.mark.parametrize(("override", "message"), CASES)
def test_a_bad_spec(workspace, override, message):
    (workspace.folder / "empty").mkdir()
    [line] = workspace.train(override, code=1).stderr.splitlines()
    assert message in line
    assert not (workspace.folder / "run").exists()


def test_a_missing_spec(workspace):
    [line] = workspace.vtctl("run", "nothing.yaml", code=1).stderr.splitlines()
    assert line == "vtctl: cannot open nothing.yaml: No such file or directory"


@pytest.mark.parametrize("command", ["list", "submit job.yaml", "run job.yaml", "wait job-1"])
def test_no_server(workspace, command):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        errors = workspace.vtctl("--server", address, *command.split(), code=1).stderr
    assert errors == f"vtctl: no vt-server answers at {address}\n"


def test_a_server_that_cannot_start(workspace, server):
    for arguments, message in [
        (["--state=state", "--listen=127.0.0.1:0"], "another vt-server is using "),
        (["--state=other", f"--listen={server.address}"], f"cannot listen on {server.address}"),
        (["--state=other", "--listen=0.0.0.0:0"], "is not a loopback address"),
    ]:
        [line] = workspace.finish(workspace.start("vt-server", *arguments), 1).stderr.splitlines()
        assert message in line
