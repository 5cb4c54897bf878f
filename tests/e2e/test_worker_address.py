"""`vt-worker run --host`: where the ranks of a job listen for each other."""

import shlex
import socket

import psutil
import pytest


def give_workers(workspace, flag):
    workspace.use_stand_in_worker()
    worker = shlex.quote(str(workspace.build / "bin/vt-worker"))
    script = f'#!/bin/sh\n[ "$1" != run ] || set -- "$@" {flag}\nexec {worker} "$@"\n'
    (workspace.programs / "vt-worker").write_text(script)


@pytest.mark.parametrize("host", ["127.0.0.2", "::1"])
def test_workers_listen_on_that_address_alone(workspace, host):
    if host not in {one.address for one in psutil.net_if_addrs()["lo"]} and ":" in host:
        pytest.skip("this machine has no IPv6")
    give_workers(workspace, f"--host={host}")
    workspace.start("vtctl", "run", *workspace.job("train.steps=100000"))
    workspace.wait_until(workspace.losses)
    for rank, sockets in enumerate([2, 1]):  # Rank 0 also serves the store.
        connections = workspace.worker(rank).net_connections()
        listening = [c for c in connections if c.type == socket.SOCK_STREAM and not c.raddr]
        assert [c.laddr.ip for c in listening] == [host] * sockets


def test_all_interfaces_are_refused(workspace):
    give_workers(workspace, "--host=0.0.0.0")
    assert "--host: 0.0.0.0 stands for all interfaces" in workspace.train(code=1).stderr
