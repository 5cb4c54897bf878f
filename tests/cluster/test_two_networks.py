"""A job across two network namespaces, which this test makes and joins with a virtual cable."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

RUN = "runs/admin/run"
LEND_A_LISTENER = """
import socket
listener = socket.create_server(("127.0.0.1", 0))
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])
"""


def program(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    assert path, f"this test needs {name}, of iproute2 or util-linux"
    return path


class Network:
    """A network namespace that lasts as long as the process that holds it."""

    def __init__(self, make, user):
        command = [*make, "sh", "-c", "echo && read line"]
        self.holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.holder.stdout.readline() == b"\n", "this test needs root, or user namespaces"
        self.enter = [program("nsenter"), f"--target={self.holder.pid}", "--net", *user]
        self.ip("link set lo up")

    def ip(self, words):
        subprocess.run([*self.enter, program("ip"), *words.split()], check=True)

    def listener(self):
        """A socket on its loopback, which this process can serve."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [*self.enter, sys.executable, "-c", LEND_A_LISTENER]
            subprocess.run(command, stdin=theirs, check=True)
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


@pytest.fixture
def networks():
    unshare = [program("unshare"), "--net"]
    rootless = subprocess.run([*unshare, "--map-root-user", "true"], check=False).returncode == 0
    user = ["--user", "--preserve-credentials"] if rootless else []
    near = Network([*unshare, "--map-root-user"] if rootless else unshare, user)
    far = Network([*near.enter, *unshare], user)
    near.ip(f"link add eth0 type veth peer name eth0 netns {far.holder.pid}")
    for number, network in enumerate((near, far), start=1):
        network.ip(f"address add 192.0.2.{number}/24 dev eth0")
        network.ip("link set eth0 up")
    yield near, far
    for network in (far, near):
        network.holder.communicate()


def test_a_job_trains_across_two_networks_and_through_a_cut_link(networks, release, workspace):
    near, far = networks
    release.control.address = release.a.address = "192.0.2.1"
    release.control.enter = release.a.enter = near.enter
    release.b.address, release.b.enter = "192.0.2.2", far.enter
    release.add_proxy(near.listener())
    release.install()
    length = ("train.steps=60", "eval.every=60")
    job = release.submit(*length, "recovery.silence_seconds=8")
    workspace.wait_until(lambda: workspace.losses(RUN))
    far.ip("link set eth0 down")

    pods = release.objects("pods")
    assert {pod["status"]["podIP"] for pod in pods} == {"192.0.2.1", "192.0.2.2"}
    rank = [pod["status"]["podIP"] for pod in pods].index("192.0.2.2")
    release.await_job(job, lambda now: now["attempt"] == 2)
    far.ip("link set eth0 up")

    [reason] = release.requeues(job)
    assert reason.startswith(f"worker {rank} gave no sign of life")
    release.await_nothing_left()
    workspace.train(*length, "output=local")
    assert workspace.weights(RUN) == workspace.weights("local")

    del workspace.environment["VT_CA_FILE"]
    assert release.vtctl("--tls", "list", code=1).stdout == ""
