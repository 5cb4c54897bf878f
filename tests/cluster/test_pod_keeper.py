"""`vt-keeper pod`, with a shell script for its two ranks and a file for its cgroup."""

import json
import shutil

import pytest

MEMORY_RUNS_OUT = "echo oom_kill 4 >events"


@pytest.fixture
def keep(workspace):
    """Returns the rows of the keeper's report, by rank."""
    folder = workspace.folder
    keeper = shutil.copy(workspace.programs / "vt-keeper", folder)
    (folder / "events").write_text("oom 9\noom_kill 3\n")

    def run(first, second, code):
        worker = folder / "vt-worker"
        worker.write_text(f'#!/bin/sh\ncase "$*" in *--rank=0*) {first};; *) {second};; esac\n')
        worker.chmod(0o755)
        flags = ["--index=0", "--pod-workers=2", "--report=report", "--memory-events=events"]
        workspace.finish(workspace.start(keeper, "pod", *flags), code)
        report = json.loads((folder / "report").read_text())
        return [dict(zip(report["columns"], row, strict=True)) for row in sorted(report["ranks"])]

    return run


@pytest.mark.parametrize(("before", "flagged"), [(MEMORY_RUNS_OUT, True), ("true", False)])
def test_a_kill_is_put_down_to_memory_only_if_the_pods_own_cgroup_says_so(keep, before, flagged):
    killed, _ = keep(f"{before}; kill -KILL $$", "exit 0", code=137)
    assert killed["out_of_memory"] == flagged


def test_a_rank_that_the_keeper_kills_has_not_run_out_of_memory(keep):
    fails = f"until [ -e deaf ]; do sleep 0.1; done; {MEMORY_RUNS_OUT}; exit 1"
    _, stuck = keep(fails, "trap '' TERM; touch deaf; exec sleep 100", code=1)
    assert (stuck["signal"], stuck["out_of_memory"]) == (9, False)


def test_nccls_last_warnings_are_kept_beside_the_last_words(keep):
    warns = "for n in 1 2 3 4; do echo host:7:7 [0] net.cc:5 NCCL WARN no route $n; done"
    failed, _ = keep(f"{warns}; echo system error >&2; exit 1", "exit 0", code=1)
    assert failed["last_output"] == "system error"
    assert failed["nccl_warnings"] == "no route 2 | no route 3 | no route 4"
