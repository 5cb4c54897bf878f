"""`vt-worker train`: jobs with no coordinator, alone and under torchrun's or Slurm's variables."""

import signal
import socket
import sys
from pathlib import Path

import pytest

ENDLESS = ("train.steps=100000", "eval.every=0", "checkpoint.every=0")


@pytest.fixture(autouse=True)
def outside_any_launcher(workspace):
    for name in list(workspace.environment):
        if name.startswith(("SLURM_", "MASTER_", "TORCHELASTIC_")) or name == "RANK":
            del workspace.environment[name]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def torchrun(workspace, *overrides, flags=(), port=None, workers=2):
    meeting = ["--master-addr=127.0.0.1", f"--master-port={port or free_port()}"]
    meeting.append(f"--nproc-per-node={workers}")
    worker = ["--no-python", workspace.programs / "vt-worker", "train", *workspace.job(*overrides)]
    return workspace.start(Path(sys.executable).with_name("torchrun"), *meeting, *flags, *worker)


def srun(workspace, *overrides, ranks=(0, 1), port=None):
    """Starts tasks as srun does on two nodes, of which the first is called 127.0.0.2."""
    workspace.environment |= {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_ID": "0",
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_NODELIST": "127.0.0.[2-3]",
        "SLURM_STEP_TASKS_PER_NODE": "1(x2)",
        "SLURM_LOCALID": "0",
        "MASTER_PORT": str(port or free_port()),
    }
    tasks = []
    for rank in ranks:
        workspace.environment |= {"SLURM_PROCID": str(rank), "SLURM_NODEID": str(rank)}
        tasks.append(workspace.start("vt-worker", "train", *workspace.job(*overrides)))
    return tasks


def checkpoints(workspace):
    return list(workspace.folder.glob("run/checkpoints/step-*"))


def assert_same_as_vtctl_run(workspace, *overrides):
    workspace.train("output=reference", *overrides)
    assert workspace.losses() == workspace.losses("reference")
    assert workspace.weights() == workspace.weights("reference")


def test_alone_it_reports_progress_and_gives_the_bits_of_vtctl_run(workspace):
    job = workspace.job("resources.workers=1")
    lines = workspace.finish(workspace.start("vt-worker", "train", *job)).stdout.splitlines()
    assert lines[0].startswith("Training: ")
    assert any("10/10  loss" in line for line in lines)
    assert f"Model: {workspace.folder}/run/final" in lines
    assert_same_as_vtctl_run(workspace, "resources.workers=1")


def test_torchrun_restarts_a_killed_worker_on_the_same_store(workspace):
    launcher = torchrun(workspace, "train.steps=60", "eval.every=0", flags=["--max-restarts=1"])
    workspace.wait_until(lambda: checkpoints(workspace))
    workspace.running()[-1].kill()
    output = workspace.finish(launcher).stdout
    assert output.count("Training: ") == output.count("Resuming from step") == 1
    assert_same_as_vtctl_run(workspace, "train.steps=60", "eval.every=0")


def test_two_torchruns_train_as_two_nodes(workspace):
    port = free_port()
    agents = [
        torchrun(workspace, flags=["--nnodes=2", f"--node-rank={node}"], port=port, workers=1)
        for node in (0, 1)
    ]
    outputs = [workspace.finish(agent).stdout for agent in agents]
    assert [output.count("Training: ") for output in outputs] == [1, 0]
    assert_same_as_vtctl_run(workspace)


def test_a_decoder_holds_none_of_its_workers_connections(workspace):
    srun(workspace, *ENDLESS)
    workspace.wait_until(workspace.losses)
    assert all(worker.net_connections("tcp") for worker in workspace.running())
    decoders = workspace.running("vt-decoder")
    assert decoders
    assert [one for decoder in decoders for one in decoder.net_connections("tcp")] == []


@pytest.mark.parametrize("command", [("vt-worker", "train"), ("vtctl", "run")])
def test_default_variables_yield_to_the_users(workspace, command):
    workspace.environment.pop("KMP_BLOCKTIME", None)
    workspace.environment["NCCL_SOCKET_IFNAME"] = "=lo"
    workspace.start(*command, *workspace.job("resources.workers=1", *ENDLESS))
    workspace.wait_until(workspace.losses)
    # /proc shows what a process has set for itself only in its children.
    variables = workspace.running("vt-decoder")[0].environ()
    assert (variables["KMP_BLOCKTIME"], variables["NCCL_SOCKET_IFNAME"]) == ("1", "=lo")


def test_slurms_tasks_save_on_sigusr1_and_stop_on_sigterm(workspace):
    first, second = srun(workspace, *ENDLESS)
    workspace.wait_until(workspace.losses)
    first.send_signal(signal.SIGUSR1)
    workspace.wait_until(lambda: checkpoints(workspace))
    second.terminate()
    assert workspace.finish(second, code=75).stdout == ""
    errors = workspace.finish(first, code=75).stderr
    steps = len(workspace.losses())
    assert f"stopped after step {steps}; the same command resumes" in errors

    rest = (f"train.steps={steps + 2}", *ENDLESS[1:])
    outputs = [workspace.finish(task).stdout for task in srun(workspace, *rest)]
    assert f"Resuming from step {steps}:" in outputs[0]
    assert_same_as_vtctl_run(workspace, *rest)


def test_all_tasks_leave_with_the_code_of_a_fault_that_one_finds(workspace):
    tasks = srun(workspace, "autoencoder.model.architecture=wen")
    first, second = (workspace.finish(task, code=2).stderr for task in tasks)
    assert "autoencoder.model.architecture" in first
    assert "vt-worker:" not in second


@pytest.mark.parametrize("frozen", [0, 1])
def test_a_frozen_task_is_named_by_the_other(workspace, frozen):
    tasks = srun(workspace, *ENDLESS, "recovery.silence_seconds=3")
    workspace.wait_until(workspace.losses)
    tasks[frozen].send_signal(signal.SIGSTOP)
    errors = workspace.finish(tasks[1 - frozen], code=1).stderr
    assert f"worker {frozen} gave no sign of life for 3 s" in errors


def test_a_task_that_never_comes_is_named(workspace):
    [first] = srun(workspace, "recovery.start_seconds=2", ranks=[0])
    assert "worker 1 did not reach worker 0 within 2 s" in workspace.finish(first, code=1).stderr


def test_a_task_that_still_waits_stops_on_sigterm(workspace):
    [first] = srun(workspace, ranks=[0])
    workspace.wait_until(lambda: any(p.net_connections() for p in workspace.running()))
    first.terminate()
    assert "stopped before training" in workspace.finish(first, code=75).stderr


def test_a_first_node_that_knows_itself_only_as_loopback_is_refused(workspace):
    workspace.environment["MASTER_ADDR"] = "LOCALHOST"  # To vtrain, a name like any other.
    [first] = srun(workspace, ranks=[0])
    errors = workspace.finish(first, code=2).stderr
    assert "which the others cannot reach" in errors
    assert "--master-addr" in errors


def test_a_port_in_use_is_named(workspace):
    with socket.create_server(("127.0.0.2", 0)) as other:
        port = other.getsockname()[1]
        [first] = srun(workspace, ranks=[0], port=port)
        assert f"port {port} of 127.0.0.2" in workspace.finish(first, code=1).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["job.yaml"], "job.yaml:2: resources.workers: the job takes 2, but this process is alone"),
        (["job.yaml", "--set=resources.workers=1", "--set", "priority=3"], "priority: has no"),
        (["absent.yaml"], "absent.yaml"),
        (["job.yaml", "--sett=a=b"], "--sett"),
    ],
)
def test_a_wrong_command_exits_with_2_and_writes_nothing(workspace, arguments, message):
    result = workspace.finish(workspace.start("vt-worker", "train", *arguments), code=2)
    assert message in result.stderr
    assert not (workspace.folder / "run").exists()
