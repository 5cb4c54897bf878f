"""A scripted JobService on loopback, for what the real server cannot be made to do."""

import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import vtrain
from vtrain.v1 import job_service_pb2 as api


class Service(grpc.GenericRpcHandler):
    """Set `service.GetJob = lambda request, context: ...` to answer that method."""

    def __init__(self):
        self.calls = []
        self.headers = {}
        self.job = vtrain.Job(id="job-0000002a")
        self.GetJob = lambda request, context: api.GetJobResponse(job=self.job)
        self.SubmitJob = lambda request, context: api.SubmitJobResponse(job=self.job)
        self.address = "127.0.0.1:0"
        self.start()

    def start(self):
        self.server = grpc.server(ThreadPoolExecutor(4), handlers=[self])
        self.address = f"127.0.0.1:{self.server.add_insecure_port(self.address)}"
        self.server.start()

    def stop(self):
        self.server.stop(0).wait()

    def requests(self, method):
        return [request for name, request in self.calls if name == method]

    def service(self, details):
        name = details.method.removeprefix("/vtrain.v1.JobService/")
        method = api.DESCRIPTOR.services_by_name["JobService"].methods_by_name[name]

        def answer(request, context):
            self.calls.append((name, request))
            self.headers = dict(context.invocation_metadata())
            return getattr(self, name)(request, context)

        handler = grpc.unary_unary_rpc_method_handler
        if method.server_streaming:
            handler = grpc.unary_stream_rpc_method_handler
        request_type = getattr(api, method.input_type.name)
        return handler(answer, request_type.FromString, lambda reply: reply.SerializeToString())


@pytest.fixture(autouse=True)
def empty_home(tmp_path, monkeypatch):
    """Keeps the developer's own settings out, and works in a new folder."""
    for name in list(os.environ):
        if name.startswith(("VT_", "XDG_", "WANDB_")) and name not in ("VT_BUILD", "VT_TOOLCHAIN"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def service():
    started = Service()
    yield started
    started.stop()


@pytest.fixture
def client(service):
    with vtrain.Client(service.address) as opened:
        yield opened
