"""Workers that crash, freeze, hang, crawl or run out of room."""

import shutil

import pytest

ENDLESS = ("train.steps=1000000", "eval.every=0", "checkpoint.every=0")
UNCACHED = "data.cache_megabytes=0"
PIXELS = "memfd:"  # A worker reads each clip from its decoder through such a file.


def restart_messages(events):
    changes = [event["state_changed"] for event in events if "state_changed" in event]
    return [change["message"] for change in changes[1:] if change["state"] == "JOB_STATE_QUEUED"]


def cancel_and_read(server, job):
    server.vtctl("cancel", job)
    events = server.events(job, code=1)
    assert not server.workspace.running()
    return events


def await_step_of_attempt(server, job, attempt):
    def stepped(now):
        return now["attempt"] == attempt and any(int(r["timed_steps"]) for r in now["ranks"])

    return server.await_job(job, stepped)


def test_a_frozen_worker_is_named_and_replaced(workspace, server):
    job = server.submit(*ENDLESS, "recovery.silence_seconds=3")
    await_step_of_attempt(server, job, 1)
    frozen = workspace.worker(1)
    frozen.suspend()
    await_step_of_attempt(server, job, 2)
    assert not frozen.is_running() or frozen.status() == "zombie"
    [message] = restart_messages(cancel_and_read(server, job))
    assert message.startswith("worker 1 gave no sign of life for 3 s while ")


def test_a_worker_that_hangs_on_its_data_is_named_with_its_phase(workspace, start_server):
    workspace.fault("")
    server = start_server()
    job = server.submit(*ENDLESS, UNCACHED, "recovery.step_seconds=3", "recovery.max_restarts=0")
    workspace.wait_until(workspace.losses)
    workspace.fault(f"hang {PIXELS} --rank=1")
    assert server.await_state(job, "FAILED")["message"] == (
        f"worker 1 made no progress for 3 s while reading clips for step "
        f"{len(workspace.losses()) + 1} (recovery.step_seconds)"
    )
    assert not workspace.running()


def test_a_start_that_hangs_fails_within_its_deadline(workspace, start_server):
    workspace.fault("hang /index.json --rank=0")
    server = start_server()
    job = server.submit("recovery.start_seconds=5", "recovery.max_restarts=0")
    message = server.await_state(job, "FAILED")["message"]
    assert message.startswith("worker 0 made no progress for 5 s while indexing the data")


def test_a_validation_that_outlasts_its_deadline_but_moves_is_left_alone(workspace, start_server):
    workspace.fault("")
    server = start_server()
    sources = ", ".join(["{path: held-out}"] * 14)
    job = server.submit(
        *("train.steps=0", "resources.workers=1", "recovery.eval_seconds=3"),
        *(UNCACHED, f"data.validation=[{sources}]"),
    )
    workspace.fault(f"delay {PIXELS} --rank=")
    assert not restart_messages(server.events(job))
    assert workspace.metrics()[0]["val/clips"] == 42  # Each is delayed by a tenth of a second.


def test_a_straggler_is_reported_and_kept(workspace, start_server):
    workspace.fault(f"delay {PIXELS} --rank=1")
    server = start_server()
    job = server.submit(*ENDLESS, UNCACHED)
    watcher = workspace.start("vtctl", "--server", server.address, "watch", job)
    line = next(line for line in watcher.stderr if "straggler" in line)
    assert "worker 1 is a straggler" in line
    assert "mostly waiting for clips" in line
    assert server.get(job)["attempt"] == 1


@pytest.mark.parametrize(
    ("fault", "overrides", "cause"),
    [
        ("fill-disk .safetensors --rank=1", ["train.parallel=fsdp"], "No space left on device"),
        (
            "",
            ["data.batch_size=65536", "data.clip={frames: 5, height: 16384, width: 16384}"],
            "out of memory; lower data.batch_size",
        ),
    ],
    ids=["disk", "memory"],
)
def test_a_users_error_fails_at_once_with_its_first_cause(workspace, fault, overrides, cause):
    workspace.fault(fault)
    news = workspace.train(*overrides, "data.validation=[]", code=1).stderr
    assert cause in news.splitlines()[-1]
    assert "restart" not in news
    assert not (workspace.folder / "run/final").exists()


def test_data_that_vanishes_from_the_queue_fails_its_job_at_once(workspace, server):
    shutil.copytree(workspace.folder / "clips", workspace.folder / "doomed")
    first = server.submit(*ENDLESS)
    job = server.submit("output=second", "data.train[0].path=doomed")
    shutil.rmtree(workspace.folder / "doomed")
    server.vtctl("cancel", first)
    failed = server.await_state(job, "FAILED")
    assert failed["message"].endswith("doomed does not exist")
    assert failed["attempt"] == 1


def test_a_stop_that_one_worker_hears_or_a_killed_keeper_loses_no_step(workspace, server):
    job = server.submit(*ENDLESS)
    await_step_of_attempt(server, job, 1)
    workspace.worker(1).terminate()
    await_step_of_attempt(server, job, 2)
    [keeper] = workspace.running("vt-keeper")
    keeper.kill()
    await_step_of_attempt(server, job, 3)
    assert len(workspace.running()) == 2
    events = cancel_and_read(server, job)
    assert restart_messages(events) == [
        "a worker was told to stop",
        "the vt-keeper of its workers was killed; restart 1 of 5",
    ]
    steps = [event["step"]["step"] for event in events if "step" in event]
    assert steps == list(range(1, len(workspace.losses()) + 1))


@pytest.mark.parametrize("activity", [None, "EVALUATING"])
def test_a_cancel_ends_any_phase(workspace, start_server, activity):
    workspace.fault("")
    server = start_server()
    sources = ", ".join(["{path: held-out}"] * 30)
    job = server.submit(*ENDLESS, UNCACHED, f"data.validation=[{sources}]")
    if activity:
        workspace.wait_until((workspace.folder / "run/metrics.jsonl").exists)
    workspace.fault(f"delay {PIXELS} --rank=")
    if activity:
        server.await_job(job, lambda now: activity in str(now["ranks"]))
    events = cancel_and_read(server, job)
    assert events[-1]["state_changed"] == {"state": "JOB_STATE_CANCELLED", "message": ""}
    assert not workspace.metrics()


def test_a_worker_that_ignores_a_stop_is_killed_and_the_last_checkpoint_stays(
    workspace, start_server
):
    server = start_server("--stop-grace-seconds=1")
    job = server.submit(*ENDLESS, "checkpoint.every=2")
    server.await_job(job, lambda now: "last_checkpoint" in now)
    workspace.worker(0).suspend()
    last = cancel_and_read(server, job)[-1]["state_changed"]
    assert last["message"].startswith("its workers did not stop within 1s")
    workspace.vtctl("export", "run", "model")


def test_a_hundred_quick_restarts_each_meet_at_their_own_store(workspace, start_server):
    workspace.use_stand_in_worker(CRASHES="100")
    server = start_server()
    job = server.submit("train.steps=102")
    assert len(restart_messages(server.events(job))) == 100
    assert not list((workspace.folder / "state/gangs").iterdir())
