"""deploy/slurm/train.sbatch under a real Slurm."""

import re

ENDLESS = ("train.steps=1000000", "eval.every=0", "checkpoint.every=0")


def test_it_saves_before_each_time_limit_and_requeues(slurm, workspace):
    spec = workspace.folder / "job.yaml"
    text = spec.read_text()
    spec.write_text(text.replace("steps: 10,", "steps: 1000000,"))
    # The signal comes five minutes before the limit, or up to half a minute earlier still.
    job = slurm.submit(*ENDLESS[1:], flags=["--time=6"])
    for count in (1, 2):
        workspace.wait_until(lambda: slurm.output().count(" parameters, ") == count)  # noqa: B023
        workspace.wait_until(lambda: slurm.output().count("requeueing job") == count)  # noqa: B023
    stops = re.findall(r"stopped after step (\d+)", slurm.output())
    steps = int(stops[-1]) + 3
    spec.write_text(text.replace("steps: 10,", f"steps: {steps},"))

    assert slurm.await_state(job, "COMPLETED")["Restarts"] == "2"
    assert re.findall(r"Resuming from step (\d+)", slurm.output()) == stops
    trained = [line["step"] for line in workspace.metrics() if "loss" in line]
    assert trained == list(range(1, steps + 1))
    assert workspace.weights()


def test_it_starts_again_after_a_crash_and_ends_with_the_bits_of_vtctl_run(slurm, workspace):
    overrides = ("train.steps=60", "eval.every=0")
    job = slurm.submit(*overrides)
    workspace.wait_until(lambda: "Saved " in slurm.output())
    workspace.running()[-1].kill()
    assert slurm.await_state(job, "COMPLETED")["Restarts"] == "0"
    assert slurm.output().count("starting them again") == 1
    workspace.train("output=reference", *overrides)
    assert workspace.weights() == workspace.weights("reference")


def test_a_crash_after_the_time_limits_signal_requeues(slurm, workspace):
    # The workers ignore SIGURG, so for them the signal has come and gone.
    job = slurm.submit(*ENDLESS, flags=["--time=90", "--signal=URG@300"])
    workspace.wait_until(workspace.losses)
    workspace.running()[-1].kill()
    workspace.wait_until(lambda: slurm.output().count(" parameters, ") == 2)
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    workspace.running()[-1].kill()
    workspace.wait_until(lambda: slurm.show(job)["Restarts"] == "1")
    assert slurm.output().count("starting them again") == 1
    assert "close to the time limit" in slurm.output()


def test_crashes_in_a_short_allocation_do_not_requeue_for_ever(slurm, workspace):
    workspace.environment["VT_WORKER"] = "/bin/false"
    job = slurm.submit(flags=["--time=6", "--signal=URG@300"])
    assert slurm.await_state(job, "FAILED")["Restarts"] == "0"
    assert slurm.output().count("starting them again") == 3


def test_one_tasks_fault_outranks_the_others_codes(slurm, workspace):
    worker = workspace.folder / "worker"
    worker.touch(0o700)
    worker.write_text('#!/bin/sh\n[ "$SLURM_PROCID" = 0 ] && exit 2\nexit 137\n')
    workspace.environment["VT_WORKER"] = str(worker)
    assert slurm.await_state(slurm.submit(), "FAILED")["ExitCode"] == "2:0"
    assert "starting them again" not in slurm.output()


def test_a_bad_job_fails_at_once(slurm):
    job = slurm.submit("autoencoder.model.architecture=wen")
    assert slurm.await_state(job, "FAILED")["ExitCode"] == "2:0"
    assert slurm.output().count("autoencoder.model.architecture") == 1


def test_scancel_saves_and_the_job_stays_cancelled(slurm, workspace):
    job = slurm.submit(*ENDLESS)
    workspace.wait_until(workspace.losses)
    slurm.run("scancel", "--signal=USR1", job)
    workspace.wait_until(lambda: "Saved " in slurm.output())
    assert slurm.show(job)["JobState"] == "RUNNING"
    slurm.run("scancel", job)
    assert slurm.await_state(job, "CANCELLED")["Restarts"] == "0"
    newest = max(path.name for path in workspace.folder.glob("run/checkpoints/step-*"))
    assert newest == f"step-{len(workspace.losses()):08}", slurm.output()
