"""vtctl against a standing vt-server."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

ENDLESS = "train.steps=1000000"


def scrape(server):
    families = text_string_to_metric_families(server.scrape_text())
    return [sample for family in families for sample in family.samples]


def value(samples, name, **labels):
    [found] = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    return found


def watch(server, job):
    return server.workspace.start(
        "vtctl", "--server", server.address, "watch", job, "--format=json"
    )


def states(events):
    changes = [event["state_changed"]["state"] for event in events if "state_changed" in event]
    return [state.removeprefix("JOB_STATE_") for state in changes]


def test_a_job_succeeds_while_it_is_watched_and_scraped(workspace, server):
    name = 'a "name"\\ with\n\x1b[2J{odd}=text'
    job = server.submit(f"name={name}", "train.steps=100", "eval.every=50", "checkpoint.every=50")
    watcher = watch(server, job)
    events = []
    while not events or "step" not in events[-1]:
        events.append(json.loads(watcher.stdout.readline()))
    during = scrape(server)
    assert value(during, "vtrain_jobs", state="running") == 1
    assert value(during, "vtrain_slots_in_use") == 2
    assert 1 <= value(during, "vtrain_job_step", job_id=job, job_name=name) < 100

    assert "/final" in server.vtctl("wait", job).stdout
    events += map(json.loads, watcher.stdout)
    workspace.finish(watcher)
    assert [int(event["cursor"]) for event in events] == list(range(1, len(events) + 1))
    assert states(events) == ["QUEUED", "RUNNING", "SUCCEEDED"]
    assert [event["step"]["loss"] for event in events if "step" in event] == workspace.losses()
    assert [event["checkpoint"]["step"] for event in events if "checkpoint" in event] == [50, 100]
    assert [event["evaluation"]["step"] for event in events if "evaluation" in event] == [
        0,
        50,
        100,
    ]

    after = scrape(server)
    assert value(after, "vtrain_job_loss") == pytest.approx(workspace.losses()[-1])
    psnr = workspace.metrics()[-1]["val/psnr"]
    assert value(after, "vtrain_job_evaluation", metric="val/psnr") == pytest.approx(psnr)
    assert value(after, "vtrain_rpcs_total", method="SubmitJob", code="OK") == 1
    assert server.get(job)["model_path"] == str(workspace.folder / "run/final")
    for text in (server.vtctl("list").stdout, server.vtctl("get", job).stdout):
        assert "succeeded" in text
        assert "\x1b" not in text


def test_jobs_queue_and_a_cancelled_one_saves(workspace, server):
    first = server.submit(ENDLESS)
    second = server.submit("output=second")
    workspace.wait_until(workspace.losses)
    listed = json.loads(server.vtctl("list", "--format=json").stdout)["jobs"]
    assert [(job["id"], job["state"]) for job in listed] == [
        (second, "JOB_STATE_QUEUED"),
        (first, "JOB_STATE_RUNNING"),
    ]
    assert f"belongs to job {first}" in server.vtctl("submit", "job.yaml", code=1).stderr
    server.vtctl("cancel", first)
    assert "cancelled" in server.vtctl("wait", first, code=1).stderr
    assert server.get(first)["last_checkpoint"]["step"] == len(workspace.losses())
    server.vtctl("wait", second)


def test_the_server_refuses_what_cannot_be(workspace, server):
    too_large = workspace.job("resources.workers=4", "train.micro_batches=4")
    assert "the server has 2 slots" in server.vtctl("submit", *too_large, code=1).stderr
    for command in ("get", "watch", "wait", "cancel"):
        assert (
            server.vtctl(command, "x' OR 1", code=1).stderr == "vtctl: there is no job 'x' OR 1'\n"
        )


def test_a_job_and_its_watcher_outlast_a_server_that_is_stopped(workspace, server):
    job = server.submit("train.steps=100", "eval.every=0", "checkpoint.every=0")
    watcher = watch(server, job)
    events = [json.loads(watcher.stdout.readline())]
    workspace.wait_until(workspace.losses)
    server.process.terminate()
    server.process.wait()
    server.start()
    events += map(json.loads, watcher.stdout)
    workspace.finish(watcher)
    assert [int(event["cursor"]) for event in events] == list(range(1, len(events) + 1))
    assert states(events) == ["QUEUED", "RUNNING", "QUEUED", "RUNNING", "SUCCEEDED"]
    resumed = [event["training_started"] for event in events if "training_started" in event][-1]
    assert resumed["step"] > 0
    assert len(workspace.losses()) == 100
