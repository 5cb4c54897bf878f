"""Forwarding to the real wandb, offline."""

import io
import subprocess
import sys
from pathlib import Path

import grpc
import offline_wandb
import pytest
import wandb
from PIL import Image

import vtrain
from vtrain.v1 import job_service_pb2 as api
from vtrain.wandb import forward

COMMAND = [sys.executable, Path(vtrain.__file__).parents[1] / "bin/vtrain-wandb"]


def step(attempt, number, loss):
    return {"attempt": attempt, "step": {"step": number, "loss": loss, "metrics": {"lr": 0.5}}}


def evaluation(number, *paths):
    return {"evaluation": {"step": number, "metrics": {"val/psnr": 20}, "sample_paths": paths}}


def png(colour):
    data = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(data, "png")
    return data.getvalue()


SAMPLES = {"/run/0.png": png("red"), "/run/0.mp4": b"a video", "/run/3.png": png("blue")}
EVENTS = [
    evaluation(0, "/run/0.mp4", "/run/0.png"),
    step(1, 1, 9),
    step(1, 2, 8),
    step(1, 3, float("inf")),
    {"notice": {"message": "restarting from step 1"}},
    step(2, 2, 7),
    step(2, 3, 6),
    evaluation(3, "/run/deleted.png", "/run/3.png"),
]


@pytest.fixture(autouse=True)
def restarted_job(service, tmp_path, monkeypatch):
    for name, value in offline_wandb.environment(tmp_path).items():
        monkeypatch.setenv(name, value)

    def watch(request, context):
        for cursor, fields in list(enumerate(service.events, 1))[request.after_cursor :]:
            yield api.WatchJobResponse(event={"job_id": request.id, "cursor": cursor, **fields})

    def download(request, context):
        if request.path not in SAMPLES:
            context.abort(grpc.StatusCode.NOT_FOUND, "no such file")
        data = SAMPLES[request.path]
        yield api.DownloadArtifactResponse(artifact={"bytes": len(data)}, data=data)

    service.events, service.WatchJob, service.DownloadArtifact = EVENTS, watch, download
    service.job.spec.MergeFrom(vtrain.JobSpec(name="vae", train={"steps": 3}))
    yield
    wandb.teardown()


def test_keeps_rewound_steps_and_samples_once_each(client, service, tmp_path, caplog):
    with wandb.init() as run:
        service.events = EVENTS[:3]
        forward(client, "vae", run)
        service.events = EVENTS
        assert forward(client, "vae", run) == service.job
        assert run.summary["loss"] == 6
    wandb.teardown()  # Its service process writes the log, and flushes it only when it ends.

    saved = offline_wandb.OfflineRun(tmp_path)
    assert [row["_step"] for row in saved.rows] == list(range(7))
    first, *steps, last = saved.rows
    assert [(row["attempt"], row["step"], row["loss"], row["lr"]) for row in steps] == [
        (1, 1, 9, 0.5),
        (1, 2, 8, 0.5),
        (1, 3, float("inf"), 0.5),
        (2, 2, 7, 0.5),
        (2, 3, 6, 0.5),
    ]
    axes = {metric.name: metric.step_metric for metric in saved.records("metric")}
    assert axes["loss"] == axes["val/psnr"] == axes["samples/image"] == "step"
    assert (first["step"], last["step"], last["val/psnr"]) == (0, 3, 20)
    assert saved.media(first, "samples/image") == png("red")
    assert saved.media(first, "samples/video") == b"a video"
    assert saved.media(last, "samples/image") == png("blue")
    assert "/run/deleted.png" in caplog.text
    assert saved.config()["train"] == {"steps": 3}


def test_the_command_marks_the_run_of_a_failed_job(service, tmp_path):
    service.job.MergeFrom(vtrain.Job(state="JOB_STATE_FAILED", message="no \x1b[2Jmemory"))
    arguments = ["vae", f"--server={service.address}", "--project=video", "--entity=lab"]
    result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "vtrain-wandb: job-0000002a failed: no ?[2Jmemory" in result.stderr

    saved = offline_wandb.OfflineRun(tmp_path)
    run = saved.records("run")[0]
    assert (run.run_id, run.display_name) == ("job-0000002a", "vae")
    assert (run.project, run.entity) == ("video", "lab")
    assert saved.records("exit")[0].exit_code == 1
    assert len(saved.rows) == 7


def test_only_the_command_needs_wandb():
    program = "import sys; sys.modules['wandb'] = None; import vtrain.wandb_command as c; c.main()"
    result = subprocess.run([sys.executable, "-c", program, "a"], capture_output=True, check=False)
    assert b"wandb is not installed" in result.stderr
