"""A private one-node Slurm on loopback, from the machine's own programs."""

import contextlib
import getpass
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest
from e2e.conftest import videos, workspace  # noqa: F401

SCRIPT = Path(__file__).parents[2] / "deploy/slurm/train.sbatch"
CONFIGURATION = """\
ClusterName=vtrain
SlurmctldHost={node}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
# A requeued job waits until its credentials have expired.
AuthInfo=socket={folder}/munge.socket,cred_expire=20
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
NodeName={node} NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    def __init__(self, opened):
        self.workspace = opened

    def run(self, *command):
        return self.workspace.finish(self.workspace.start(program(command[0]), *command[1:])).stdout

    def submit(self, *overrides, flags=()):
        flags = ["--parsable", "--ntasks=2", "--output=slurm.out", *flags]
        return self.run("sbatch", *flags, SCRIPT, *self.workspace.job(*overrides)).strip()

    def show(self, job):
        words = self.run("scontrol", "show", "job", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def await_state(self, job, state):
        return self.workspace.wait_until(
            lambda: (now := self.show(job))["JobState"] == state and now
        )

    def output(self):
        path = self.workspace.folder / "slurm.out"
        return path.read_text() if path.exists() else ""


def program(name):
    found = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin")
    if found is None:
        pytest.exit(f"{name} is missing: apt-get install munge slurm-client slurmctld slurmd", 2)
    return found


def write_configuration(folder):
    node = socket.gethostname()
    # Slurm's daemons listen on the address of this name.
    if not socket.gethostbyname(node).startswith("127."):
        pytest.exit(f"the name {node} must stand for a loopback address", 2)
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        ports = [one.getsockname()[1] for one in held]
    settings = {"node": node.split(".")[0], "ports": ports, "user": getpass.getuser()}
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, **settings))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    for name in ("state", "spool"):
        (folder / name).mkdir()


@pytest.fixture
def slurm(workspace):  # noqa: F811
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        write_configuration(folder)
        workspace.environment |= {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "VT_WORKER": str(workspace.programs / "vt-worker"),
        }

        def serve(daemon, *flags):
            process = workspace.start(program(daemon), *flags, stdout=None, stderr=None)
            stack.callback(process.wait)
            stack.callback(process.terminate)

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        paths = [f"--{flag}={folder}/munge.{suffix}" for flag, suffix in files.items()]
        serve("munged", "--foreground", "--force", *paths)
        workspace.wait_until((folder / "munge.socket").exists)
        serve("slurmctld", "-D")
        serve("slurmd", "-D")
        cluster = Slurm(workspace)
        workspace.wait_until(lambda: "idle" in cluster.run("sinfo"))
        yield cluster
        cluster.run("scancel", "--partition=all")
        workspace.wait_until(lambda: not cluster.run("squeue", "--noheader"))
