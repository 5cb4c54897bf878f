"""Tokens, roles and roots."""

import ipaddress
import shutil

import psutil
import pytest
import yaml


@pytest.fixture
def tokens(workspace):
    def add(user, role):
        arguments = ("token", "add", user, f"--role={role}", "--tokens=tokens")
        return workspace.finish(workspace.start("vt-server", *arguments)).stdout.strip()

    roles = {"ann": "user", "bo": "user", "vi": "viewer", "root": "admin"}
    return {user: add(user, role) for user, role in roles.items()}


@pytest.fixture
def shared(workspace, start_server, certificate, tokens):
    shutil.copytree(workspace.folder / "clips", workspace.folder / "data")
    (workspace.folder / "runs").mkdir()
    tls = (f"--tls-cert={certificate}/cert.pem", f"--tls-key={certificate}/key.pem")
    return start_server(*tls, "--tokens=tokens", "--root=runs/{user}", "--read-root=data")


def submit(server, token, output="runs/ann/a", data="data", **more):
    folder = server.workspace.folder
    spec = yaml.safe_load((folder / "job.yaml").read_text())
    spec["data"] |= {"train": [{"path": f"{folder}/{data}"}], "validation": []}
    return server.call("SubmitJob", token, spec=spec | {"output": f"{folder}/{output}"} | more)


def await_state(server, token, job, state):
    server.workspace.wait_until(
        lambda: server.call("GetJob", token, id=job)["job"]["state"] == f"JOB_STATE_{state}"
    )


def test_each_role_may_do_its_part_and_no_more(workspace, shared, tokens):
    assert shared.call("ListJobs") == "Unauthenticated: this server needs a token"
    assert "does not know that token" in shared.call("GetCluster", "vt_wrong")
    assert "vi has the role viewer" in submit(shared, tokens["vi"])
    assert "only an admin may set more than 0" in submit(shared, tokens["ann"], priority=1)
    job = submit(shared, tokens["ann"], train={"steps": 1000000})["job"]["id"]

    changes = ["CancelJob", "PauseJob", "ResumeJob", "SaveJob", "SetJobPriority", "DeleteJob"]
    for method in (*changes, "StreamLogs", "ListArtifacts", "DownloadArtifact"):
        refusal = shared.call(method, tokens["bo"], id=job)
        assert refusal == f"PermissionDenied: job {job} belongs to ann, and you are bo"
    for method in ("GetJob", "WatchJob", "QueryMetrics", "ListCheckpoints"):
        assert shared.call(method, id=job).startswith("Unauthenticated")
    assert shared.call("GetJob", tokens["vi"], id=job)["job"]["owner"] == "ann"
    assert "only an admin" in shared.call("SetJobPriority", tokens["ann"], id=job, priority=1)
    assert shared.call("SetJobPriority", tokens["root"], id=job, priority=9)["job"]["priority"] == 9

    workspace.wait_until(lambda: workspace.losses("runs/ann/a"))
    worker = workspace.worker(0)
    secret = worker.environ()["VT_WORKER_TOKEN"]
    for process in (worker, worker.parent()):
        assert secret not in " ".join(process.cmdline())
    for path in (workspace.folder / "tokens", *(workspace.folder / "state").rglob("*")):
        for token in (secret, *tokens.values()):
            assert not path.is_file() or token.encode() not in path.read_bytes()
    identity = {"job_id": job, "attempt": 1}
    report = "vtrain.v1.WorkerService/Report"
    assert shared.call(report, tokens["root"], worker=identity).startswith("Unauthenticated")
    assert shared.call(report, secret, worker=identity)["stop"] is False
    assert shared.call("ListJobs", secret).startswith("Unauthenticated")
    listening = [c for c in worker.net_connections() if c.status == psutil.CONN_LISTEN]
    assert {ipaddress.ip_address(c.laddr.ip).is_loopback for c in listening} == {True}

    shared.call("CancelJob", tokens["ann"], id=job)
    await_state(shared, tokens["vi"], job, "CANCELLED")
    assert shared.call(report, secret, worker=identity).startswith("FailedPrecondition")
    workspace.finish(workspace.start("vt-server", "token", "revoke", "ann", "--tokens=tokens"))
    assert shared.call("GetCluster", tokens["ann"]).startswith("Unauthenticated")
    assert shared.call("GetCluster", tokens["bo"])["user"] == "bo"


def test_paths_stay_within_the_roots(workspace, shared, tokens):
    folder, ann = workspace.folder, tokens["ann"]
    (folder / "runs/ann").mkdir()
    (folder / "runs/ann/out").symlink_to(folder)
    for key, changes in [
        ("output", {"output": "runs/bo/a"}),
        ("output", {"output": "data/a"}),
        ("output", {"output": "runs/ann/../bo/a"}),
        ("output", {"output": "runs/ann/out/a"}),
        ("data.train[0].path", {"data": "data/../clips"}),
        ("autoencoder.model.from", {"autoencoder": {"model": {"from": f"{folder}/runs/ann/out"}}}),
        ("init_from[0].checkpoint", {"init_from": [{"checkpoint": f"{folder}/runs/bo"}]}),
    ]:
        assert submit(shared, ann, **changes).startswith(f"PermissionDenied: {key}: ")

    spec = yaml.safe_load((folder / "job.yaml").read_text())
    del spec["autoencoder"]
    spec["data"] |= {"train": [{"path": f"{folder}/data"}], "validation": []}
    spec |= {
        "output": f"{folder}/runs/ann/a",
        "diffusion": {"from": f"{folder}/data", "encoders": {"cache": f"{folder}/data/cache"}},
    }
    refusal = shared.call("SubmitJob", ann, spec=spec)
    assert refusal.startswith("PermissionDenied: diffusion.encoders.cache: ")

    (folder / "runs/ann/model").mkdir()
    (folder / "runs/ann/model/config.json").symlink_to(folder / "tokens")
    model = {"model": {"from": f"{folder}/runs/ann/model"}}
    assert "config.json leads outside the folders" in submit(shared, ann, autoencoder=model)

    (folder / "data/private.mp4").symlink_to(folder / "held-out/c.mp4")
    job = submit(shared, ann)["job"]["id"]
    await_state(shared, ann, job, "SUCCEEDED")
    assert "private.mp4: it leads outside" in (folder / "runs/ann/a/index.json").read_text()
    (folder / "runs/ann/a/stolen").symlink_to(folder / "tokens")
    for path in ("stolen", "../../../tokens", f"{folder}/tokens"):
        assert shared.call("DownloadArtifact", ann, id=job, path=path).startswith(
            "PermissionDenied"
        )

    shutil.rmtree(folder / "runs/ann/a/logs")
    (folder / "runs/ann/a/logs").symlink_to(folder / "data")
    job = submit(shared, ann)["job"]["id"]
    await_state(shared, ann, job, "FAILED")
    assert not list((folder / "data").glob("*.log"))


def test_a_server_is_not_exposed_by_accident(workspace, certificate, tokens):
    cert, key = f"--tls-cert={certificate}/cert.pem", f"--tls-key={certificate}/key.pem"
    guarded = ["--tokens=tokens", "--root=."]
    # No machine has this address, so a server that gets past the check cannot listen.
    public = "--listen=192.0.2.1:0"
    for flags, message in [
        ([public, cert, key], "needs --tls-cert, --tls-key and --tokens, or else --insecure"),
        ([public, *guarded], "is not a loopback address"),
        ([public, cert, key, *guarded], "cannot listen on"),
        ([public, "--insecure"], "cannot listen on"),
        (["--tokens=tokens"], "--tokens needs --root"),
        (["--tokens=job.yaml", "--root=."], "job.yaml:1: expected a token's SHA-256"),
        (["--root=nowhere/{user}"], "the root nowhere is not a folder"),
        ([cert, "--tls-key=job.yaml"], "job.yaml is not that certificate's key"),
    ]:
        process = workspace.start("vt-server", "--state=state", *flags)
        [line] = workspace.finish(process, 1).stderr.splitlines()
        assert message in line


def test_vtctl_ends_cleanly_while_its_tls_threads_do(workspace, shared, certificate, tokens):
    workspace.environment["LD_PRELOAD"] = str(workspace.build / "tests/libslow_thread_exit.so")
    workspace.environment["VT_TOKEN"] = tokens["ann"]
    for _ in range(10):
        ended = workspace.vtctl(
            f"--server={shared.address}", f"--ca-file={certificate}/cert.pem", "list"
        )
        assert ended.stderr == ""
