"""The Python client's wheel against the real server and workers."""

import os
import subprocess
import sys
from pathlib import Path

import offline_wandb
import pytest

import vtrain
from vtrain import JobState

ENDLESS = {"train.steps": 1_000_000, "eval.every": 0, "checkpoint.every": 0}


@pytest.fixture(autouse=True)
def in_the_workspace(workspace, monkeypatch):
    for name in os.environ.keys() - workspace.environment.keys():
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", workspace.environment["XDG_CONFIG_HOME"])
    monkeypatch.chdir(workspace.folder)


@pytest.fixture
def client(server):
    with vtrain.Client(server.address) as opened:
        yield opened


def next_of(kind, events):
    return next(getattr(event, kind) for event in events if event.HasField(kind))


def test_submits_follows_and_fetches_a_job(workspace, client):
    assert client.validate("job.yaml").optimizer.beta1 == 0.9
    Path("bad.yaml").write_text(Path("job.yaml").read_text().replace("frames: 5", "frames: 0"))
    with pytest.raises(vtrain.InvalidError, match=r"^bad.yaml:6: data.clip.frames: "):
        client.validate("bad.yaml")
    assert list(client.jobs()) == []

    job = client.submit("job.yaml", {"name": "vae"}, request_id="once")
    assert client.submit("job.yaml", {"name": "vae"}, request_id="once").id == job.id
    events = list(client.watch("vae"))
    job = client.wait(job)
    losses = [event.step.loss for event in events if event.HasField("step")]
    assert losses == workspace.losses()
    assert list(client.watch(job, after_cursor=events[-3].cursor)) == events[-2:]

    history = client.metrics(job, "loss", first_step=2, last_step=5)
    assert [point.mean for point in history["loss"]] == pytest.approx(losses[1:5])
    assert [checkpoint.step for checkpoint in client.checkpoints(job)] == [8, 10]
    log = Path("run/logs/attempt-1-rank-1.log").read_text()
    assert "".join(client.logs(job, rank=1, follow=True)) == log

    copies = client.download(job, job.model_path, "copy")
    assert copies == client.download(job, "final", "copy")
    assert workspace.weights("copy") == workspace.weights()
    with pytest.raises(vtrain.AccessError):
        client.download_file(job, "../job.yaml", "outside")
    with pytest.raises(vtrain.NotFoundError):
        client.download(job, "nothing", "copy")

    assert [found.id for found in client.jobs(states=["succeeded"], name="v*")] == [job.id]
    with pytest.raises(vtrain.StateError):
        client.cancel(job)
    client.delete(job)
    with pytest.raises(vtrain.NotFoundError):
        client.get(job)


def test_steers_a_job_and_watches_it_across_a_restart(server, client):
    job = client.submit("job.yaml", ENDLESS)
    seen = []
    events = (seen.append(event) or event for event in client.watch(job))
    next_of("step", events)
    assert [slot.job_id for slot in client.cluster().slots] == [job.id] * 2
    client.save(job)
    saved = next_of("checkpoint", events)

    server.kill()
    server.start()
    assert client.set_priority(job, -5).priority == -5
    client.pause(job)
    while next_of("state_changed", events).state != JobState.JOB_STATE_PAUSED:
        pass
    client.resume(job)
    assert next_of("training_started", events).step >= saved.step
    client.cancel(job)
    with pytest.raises(vtrain.JobFailedError, match="was cancelled"):
        client.wait(job)
    assert list(events)[-1].state_changed.state == JobState.JOB_STATE_CANCELLED
    assert [event.cursor for event in seen] == list(range(1, len(seen) + 1))


def test_reaches_wandb_through_a_context_with_tls_and_a_token(
    workspace, start_server, certificate, videos
):
    def new_token(user):
        process = workspace.start("vt-server", "token", "add", user, "--tokens=tokens")
        return workspace.finish(process).stdout

    Path("ada.token").write_text(new_token("ada"))
    stranger = new_token("bob")
    pem = certificate / "cert.pem"
    tls = (f"--tls-cert={pem}", f"--tls-key={certificate}/key.pem")
    roots = (f"--root={workspace.folder}", f"--read-root={videos}")
    server = start_server("--tokens=tokens", *tls, *roots)
    config = Path("config/vtrain/config.yaml")
    config.parent.mkdir(parents=True)
    context = f"{{server: '{server.address}', token_file: ../../ada.token, ca_file: {pem}}}"
    config.write_text(f"current: lab\ncontexts: {{lab: {context}}}\n")

    job = vtrain.Client().submit("job.yaml")
    assert job.owner == "ada"
    for token in ("wrong", stranger):
        with pytest.raises(vtrain.AccessError):
            vtrain.Client(token=token).cancel(job)
    with pytest.raises(vtrain.UnavailableError, match="without TLS"):
        vtrain.Client(tls=False, reconnect_seconds=0).cluster()

    command = [sys.executable, Path(vtrain.__file__).parents[1] / "bin/vtrain-wandb", job.id]
    environment = {**workspace.environment, **offline_wandb.environment(workspace.folder)}
    subprocess.run(command, env=environment, check=True)
    run = offline_wandb.OfflineRun(workspace.folder)
    for row, line in zip(run.rows, workspace.metrics(), strict=True):
        assert {name: row.get(name) for name in line} == pytest.approx(line)
    for key, suffix in (("samples/image", "png"), ("samples/video", "mp4")):
        sample = Path(f"run/samples/step-00000010.{suffix}")
        assert run.media(run.rows[-1], key) == sample.read_bytes()
