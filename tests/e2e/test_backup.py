"""The backup and restore that docs/operations.md describes."""

import contextlib
import shutil
import sqlite3


def test_a_job_that_ran_during_the_backup_resumes_from_a_later_checkpoint(workspace, server):
    state, copy = workspace.folder / "state", workspace.folder / "copy.db"
    job = server.submit("train.steps=100000", "eval.every=0")
    workspace.wait_until(workspace.losses)
    with (
        contextlib.closing(sqlite3.connect(state / "vtrain.db")) as live,
        contextlib.closing(sqlite3.connect(copy)) as backup,
    ):
        live.backup(backup)
    server.process.terminate()
    workspace.finish(server.process)
    steps = len(workspace.losses())

    shutil.rmtree(state)
    state.mkdir()
    copy.rename(state / "vtrain.db")
    server.start()
    workspace.wait_until(lambda: len(workspace.losses()) > steps)
    server.vtctl("cancel", job)
    starts = [e["training_started"] for e in server.events(job, code=1) if "training_started" in e]
    assert starts[-1]["step"] == steps
