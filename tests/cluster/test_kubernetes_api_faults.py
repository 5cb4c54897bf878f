"""An API server that is away, busy, forgetful or not to be trusted."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from control_plane import free_port
from release import FOR_EVER, STAND_IN


def test_jobs_run_and_stop_through_an_outage(release, workspace):
    proxy = release.add_proxy()
    release.install(workers=STAND_IN | {"resources": {"requests": {"memory": "1Gi"}}})
    running = release.submit(FOR_EVER)
    step = release.await_steps(running)["last_step"]["step"]

    proxy.meddle = lambda request: True  # It hangs up.
    proxy.cut_watches()
    waiting = release.submit("output=runs/admin/b", "resources.workers=1")
    unwanted = release.submit("output=runs/admin/c", "resources.workers=1")
    release.await_reason(unwanted, "cannot reach the Kubernetes API server")
    release.vtctl("cancel", unwanted)
    release.await_state(unwanted, "CANCELLED")
    release.await_job(running, lambda now: now["last_step"]["step"] > step)
    release.vtctl("pause", running)
    workspace.wait_until(lambda: set(release.nodes.containers) == {"vtrain-0"})

    # A coordinator that starts now must not take the silence for a cluster without Jobs.
    before = release.coordinator()
    before.process.kill()
    workspace.wait_until(lambda: release.coordinator() not in (None, before))
    asked = len(proxy.requests)
    workspace.wait_until(lambda: len(proxy.requests) > asked + 1)
    proxy.meddle = lambda request: False
    release.await_coordinator()
    assert release.await_state(running, "PAUSED")["failures"] == 0
    assert release.await_state(waiting, "SUCCEEDED")["failures"] == 0
    release.await_nothing_left()


def test_throttling_lost_answers_expired_watches_and_a_new_token(release, workspace):
    proxy = release.add_proxy()
    release.install(workers=STAND_IN)
    [file] = release.coordinator().folder.glob("kube-api-access-*/token")
    old, seen = file.read_text(), []
    file.with_name("next").write_text(release.nodes.new_token("vtrain"))
    file.with_name("next").replace(file)

    def meddle(request):
        kind = request.path.partition("?")[0].split("/")[-1]
        if old in request.headers["Authorization"]:
            return request.answer(401, {"message": "Unauthorized"})
        if request.is_watch:
            # Then only new lists can tell what happens.
            expired = {"code": 410, "message": "too old resource version"}
            return request.answer(200, {"type": "ERROR", "object": expired})
        if request.command == "GET":
            request.path = request.path.replace("limit=500", "limit=1")
            return False
        seen.append(call := (request.command, kind))
        if seen.count(call) == 1:
            return request.answer(429, {"message": "too many requests"}, Retry_After=1)
        return seen.count(call) == 2 and request.forward(lose_answer=True)

    proxy.meddle = meddle
    proxy.cut_watches()
    job = release.submit()
    done = release.await_state(job, "SUCCEEDED")
    assert (done["attempt"], done["failures"]) == (1, 0)
    release.await_nothing_left()
    for call in (("POST", "jobs"), ("POST", "secrets"), ("DELETE", f"{job}-1")):
        assert seen.count(call) >= 2
    assert any("continue=ey" in request for request in proxy.requests)


def test_a_dead_machine_is_given_up(release):
    release.install(coordinator={"extraArgs": ["--lost-pod-seconds=1"]}, workers=STAND_IN)
    job = release.submit(FOR_EVER, "recovery.silence_seconds=4")
    release.await_steps(job)
    [lost] = [p for p in release.objects("pods") if p["spec"]["nodeName"].endswith("-b")]
    rank = lost["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"]
    release.b.silent = True
    release.nodes.containers[lost["metadata"]["name"]].kill()

    release.await_job(job, lambda now: now["attempt"] == 2)
    assert lost["metadata"]["name"] in [pod["metadata"]["name"] for pod in release.objects("pods")]
    release.b.silent = False
    release.await_steps(job, attempt=2)
    release.vtctl("cancel", job)
    [reason] = release.requeues(job, code=1)
    assert reason.startswith(f"worker {rank} gave no sign of life")
    release.await_nothing_left()


@pytest.fixture
def refusal(workspace, plane):
    """Starts a coordinator outside any pod, and returns the words with which it gives up."""
    account = workspace.folder / "account"
    account.mkdir()
    shutil.copy(plane.certificate, account / "ca.crt")
    (account / "token").write_text("not-a-token")
    (account / "namespace").write_text("default")
    containers = [{"name": "worker", "image": "x"}]
    template = {"spec": {"template": {"spec": {"containers": containers}}}}
    (workspace.folder / "job.json").write_text(json.dumps(template))
    flags = {
        "launcher": "kubernetes",
        "state": "state",
        "slots": 1,
        "listen": "127.0.0.1:0",
        "advertise": f"127.0.0.1:{free_port()}",
        "job-template": "job.json",
        "service-account": "account",
        "api-server": f"https://127.0.0.1:{plane.port}",
    }

    def start(**changes):
        chosen = flags | {name.replace("_", "-"): value for name, value in changes.items()}
        words = [f"--{name}={value}" for name, value in chosen.items() if value is not None]
        return workspace.finish(workspace.start("vt-server", *words), code=1).stderr

    return start


def test_a_coordinator_that_is_set_up_wrongly_says_how(refusal, workspace, plane):
    assert "answered 401" in refusal()
    assert "needs --launcher=kubernetes" in refusal(launcher="local")
    assert "needs --state, --slots" in refusal(slots=None)
    assert "must start with https://" in refusal(api_server=f"http://127.0.0.1:{plane.port}")
    assert "--job-template: must be a Job in JSON form" in refusal(job_template="job.yaml")
    assert "--name: must be" in refusal(name="a,b")
    tls = {"tls_cert": plane.certificate, "tls_key": plane.key}
    assert "and no key" in refusal(**tls, tls_ca=plane.key)

    options = "req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout key -out ca.crt -quiet"
    openssl = Path(os.environ["VT_TOOLCHAIN"]) / "bin/openssl"
    subprocess.run([openssl, *options.split()], cwd=workspace.folder / "account", check=True)
    assert "cannot trust the Kubernetes API server" in refusal()
