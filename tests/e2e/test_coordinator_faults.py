"""A coordinator that is killed, upgraded, or let down by its disk or its clients."""

import json
import shutil
import signal
import sqlite3
from pathlib import Path

import psutil

LONG = ("train.steps=150", "eval.every=0", "checkpoint.every=0")


def steps(events, attempt=1):
    return [e["step"]["step"] for e in events if "step" in e and e["attempt"] == attempt]


def test_a_job_keeps_its_workers_and_events_through_two_kills(workspace, server):
    job = server.submit(*LONG)
    watcher = workspace.start("vtctl", "--server", server.address, "watch", job, "--format=json")
    workspace.wait_until(workspace.losses)
    pids = sorted(worker.pid for worker in workspace.running())
    server.kill()
    seen = len(workspace.losses())
    workspace.wait_until(lambda: len(workspace.losses()) > seen + 5)
    server.start()
    adopted = server.await_job(job, lambda now: len(now["ranks"]) == 2)
    assert sorted(rank["pid"] for rank in adopted["ranks"]) == pids

    server.kill()
    workspace.wait_until(lambda: not workspace.running("vt-keeper"))
    server.start()
    events = server.events(job)
    assert steps(events) == list(range(1, 151))
    assert [json.loads(line) for line in watcher.stdout] == events
    ended = server.get(job)
    assert (ended["attempt"], ended["failures"]) == (1, 0)
    assert ended["model_path"] == str(workspace.folder / "run/final")


def test_a_crash_while_the_coordinator_is_away_is_kept_with_its_events(workspace, server):
    job = server.submit(*LONG, "recovery.max_restarts=0")
    workspace.wait_until(workspace.losses)
    server.kill()
    seen = len(workspace.losses())
    workspace.wait_until(lambda: len(workspace.losses()) > seen + 5)
    workspace.worker(0).kill()
    workspace.wait_until(lambda: not workspace.running("vt-keeper"))
    server.start()
    events = server.events(job, code=1)
    assert steps(events)[: seen + 5] == list(range(1, seen + 6))
    assert events[-1]["state_changed"]["message"] == "worker 0 was killed by signal 9 (Killed)"


def test_what_was_acknowledged_survives_a_kill_and_a_torn_log(workspace, start_server):
    workspace.use_stand_in_worker()
    server = start_server()
    spec = server.get(server.submit("train.steps=1000000"))["spec"]
    requests = [
        {"spec": spec | {"output": str(workspace.folder / name)}, "request_id": name}
        for name in "abcd"
    ]
    jobs = []
    for request in requests:
        jobs.append(server.call("SubmitJob", **request)["job"]["id"])
        if len(jobs) % 2:
            server.call("CancelJob", id=jobs[-1])
        server.kill()
        with (workspace.folder / "state/vtrain.db-wal").open("ab") as log:
            log.write(b"half a frame")
        server.start()
    again = [server.call("SubmitJob", **request)["job"] for request in requests]
    assert [job["id"] for job in again] == jobs
    assert [job["state"] for job in again] == ["JOB_STATE_CANCELLED", "JOB_STATE_QUEUED"] * 2


def test_after_a_failed_sync_nothing_is_acknowledged_and_jobs_run_on(workspace, start_server):
    workspace.use_stand_in_worker(STEPS_PER_SECOND="1")
    workspace.fault("")
    server = start_server()
    job = server.submit("train.steps=1000000")
    server.await_job(job, lambda now: "last_step" in now)
    workspace.fault("fail-sync vtrain.db")
    server.vtctl("submit", *workspace.job("output=lost"), code=1)
    assert server.process.wait() == 1
    workspace.fault("")
    server.start()
    assert server.await_job(job, lambda now: now["ranks"])["attempt"] == 1


def test_an_attempt_that_thaws_after_it_was_replaced_changes_nothing(workspace, server):
    job = server.submit(*LONG)
    workspace.wait_until(workspace.losses)
    stale = workspace.running() + workspace.running("vt-keeper")
    for process in stale:
        process.suspend()
    # As on a machine that is cut off: its processes cannot be found, and its lock is not seen.
    server.kill()
    shutil.move(workspace.folder / "state/gangs", workspace.folder / "unreachable")
    (workspace.folder / "run/attempts/.lock").unlink()
    server.start()
    workspace.wait_until((workspace.folder / "run/logs/attempt-2-rank-0.log").exists)
    stale[-1].kill()
    for process in stale[:-1]:
        if process.is_running():
            process.resume()
    events = server.events(job)
    workspace.wait_until(lambda: not workspace.running())
    attempts = [event["attempt"] for event in events]
    assert attempts == sorted(attempts)
    assert steps(events, attempt=2) == list(range(1, 151))
    assert [line["step"] for line in workspace.metrics() if "loss" in line] == steps(events, 2)
    assert [path.name for path in workspace.folder.glob("run/checkpoints/*")] == ["step-00000150"]
    assert "is not running" in (workspace.folder / "run/logs/attempt-1-rank-0.log").read_text()


def test_watchers_that_never_read_hold_up_neither_the_job_nor_the_shutdown(workspace, start_server):
    workspace.use_stand_in_worker(STEPS_PER_SECOND="20000")
    server = start_server()
    job = server.submit("train.steps=60000", "resources.workers=1")
    command = ("vtctl", "--server", server.address, "watch", job, "--format=json")
    watchers = [workspace.start(*command) for _ in range(8)]
    for watcher in watchers:
        watcher.stdout.readline()
        watcher.send_signal(signal.SIGSTOP)
    try:
        server.await_state(job, "SUCCEEDED")
        # Holding each watcher's events would take 150 MB more.
        assert psutil.Process(server.process.pid).memory_info().rss < 150e6
        server.process.terminate()
        workspace.finish(server.process)
    finally:
        for watcher in watchers:
            watcher.kill()


def test_a_version_1_database_opens_whole_and_its_jobs_go_on(workspace, start_server):
    # Its jobs' paths begin with /proc/self/cwd, and so lead into any workspace.
    path = workspace.folder / "state/vtrain.db"
    path.parent.mkdir()
    shutil.copy(Path(__file__).with_name("state-v1.db"), path)
    database = sqlite3.connect(path)
    assert database.execute("PRAGMA user_version").fetchone() == (1,)
    [request_id] = database.execute("SELECT request_id FROM jobs WHERE number = 1").fetchone()
    database.close()
    server = start_server()
    done = server.get("done")
    assert (done["owner"], done["last_step"]["step"]) == ("anonymous", 3)
    assert steps(server.events("done")) == [1, 2, 3]
    assert (
        server.call("SubmitJob", spec=done["spec"], request_id=request_id)["job"]["id"]
        == done["id"]
    )
    assert server.get("cancelled")["state"] == "JOB_STATE_CANCELLED"
    assert steps(server.events("running"), attempt=2) == steps(server.events("queued")) == [1, 2, 3]
