"""The chart, installed in a namespace of its own, with three stand-in nodes to run its pods."""

import base64
import contextlib
import json
import re
import shutil
import signal
import uuid
from pathlib import Path

import psutil
import pytest
from api_proxy import ApiProxy
from control_plane import ControlPlane, free_port
from e2e.conftest import Server
from stand_in_node import Node, StandInNodes

CHART = Path(__file__).parents[2] / "deploy/helm/vtrain"
# If this were expanded in a pod's arguments, no job could read its data.
DATA = "data $(VT_WORKER_TOKEN) $$"
STAND_IN = {"image": {"repository": "stand-in-worker"}}
FOR_EVER = "train.steps=100000000"


def merged(base, more):
    if not isinstance(base, dict) or not isinstance(more, dict):
        return more
    return base | {key: merged(base.get(key), value) for key, value in more.items()}


class Release(Server):
    def __init__(self, plane, workspace, images):
        self.plane, self.workspace = plane, workspace
        self.namespace = f"test-{uuid.uuid4().hex[:8]}"
        self.port = free_port()
        self.nodes = StandInNodes(plane, self.namespace, workspace.folder / "pods", images)
        # The coordinator's, and two that each fit one pod of workers.
        self.control, self.a, self.b = (Node(f"127.0.0.{n}", plane.port) for n in (1, 2, 3))
        self.proxy = None

    def add_proxy(self, listener=None):
        self.proxy = ApiProxy(self.plane, listener)
        self.control.api_port = self.proxy.port
        return self.proxy

    def install(self, **values):
        self._prepare_cluster()
        self._prepare_files()
        folder, place = self.workspace.folder, {"test": self.namespace}
        self.address = f"{self.control.address}:{self.port}"
        self.values = {
            "slots": 4,
            "storage": {
                "mounts": [{"name": "shared", "mountPath": str(folder)}],
                "roots": [f"{folder}/runs/{{user}}"],
                "readRoots": [f"{folder}/{DATA}"],
                "cache": f"{folder}/cache",
            },
            "coordinator": {
                "port": self.port,
                "metricsPort": free_port(),
                "advertise": self.address,
                "nodeSelector": place | {"role": "control"},
            },
            "workers": {
                "image": {"repository": "vtrain-worker-cpu"},
                "gpuResource": "",
                "perPod": 1,
                "resources": {"requests": {"cpu": "1500m", "memory": "20Gi"}},
                "nodeSelector": place | {"role": "train"},
            },
        }
        self.upgrade(**values)
        (folder / "ca.crt").write_text(self.secret("vtrain-tls")["ca.crt"])
        self.workspace.environment |= {
            "VT_CA_FILE": str(folder / "ca.crt"),
            "VT_TOKEN": self.secret("vtrain-admin")["token"],
        }
        self.await_coordinator()

    def upgrade(self, **values):
        self.values = merged(self.values, values)
        command = ["upgrade", "--install", "vtrain", CHART, "-n", self.namespace, "-f", "-"]
        result = self.plane.run("helm", *command, stdin=json.dumps(self.values))
        assert "violate" not in result.stderr

    def _prepare_cluster(self):
        labels = {
            f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")
        }
        namespace = {"metadata": {"name": self.namespace, "labels": labels}}
        self.plane.call("POST", "/api/v1/namespaces", namespace)
        capacity = {"cpu": "8", "memory": "32Gi", "nvidia.com/gpu": "2"}
        for name, node in {"control": self.control, "a": self.a, "b": self.b}.items():
            labels = {"test": self.namespace, "role": "control" if name == "control" else "train"}
            self.nodes.add(f"{self.namespace}-{name}", node, labels, capacity)
        (self.workspace.folder / "state").mkdir()
        modes, size = ["ReadWriteOnce", "ReadWriteMany"], {"storage": "10Gi"}
        for claim, path in {"vtrain-shared": "", "state-vtrain-0": "state"}.items():
            spec = {
                "accessModes": modes,
                "capacity": size,
                "hostPath": {"path": str(self.workspace.folder / path)},
                "claimRef": {"namespace": self.namespace, "name": claim},
            }
            volume = {"metadata": {"name": f"{self.namespace}-{claim}"}, "spec": spec}
            self.plane.call("POST", "/api/v1/persistentvolumes", volume)
        spec = {"accessModes": modes, "resources": {"requests": size}}
        self.create("persistentvolumeclaims", {"metadata": {"name": "vtrain-shared"}, "spec": spec})

    def _prepare_files(self):
        folder = self.workspace.folder
        (folder / "runs").mkdir()
        job = (folder / "job.yaml").read_text().replace("output: run", "output: runs/admin/run")
        for name in ("clips", "held-out"):
            shutil.copytree(folder / name, folder / DATA / name)
            job = job.replace(f"path: {name}", f"path: '{DATA}/{name}'")
        (folder / "job.yaml").write_text(job)

    def path(self, kind):
        group = "apis/batch/v1" if kind == "jobs" else "api/v1"
        return f"/{group}/namespaces/{self.namespace}/{kind}"

    def create(self, kind, body):
        return self.plane.call("POST", self.path(kind), body)

    def objects(self, kind):
        """Those that the coordinator has made."""
        found = self.plane.call("GET", self.path(kind) + "?labelSelector=vtrain/coordinator")
        return sorted(found["items"], key=lambda item: item["metadata"]["name"])

    def secret(self, name):
        data = self.plane.call("GET", f"{self.path('secrets')}/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def kubectl(self, *arguments, **options):
        return self.plane.run("kubectl", "-n", self.namespace, *arguments, **options)

    def start_vtctl(self, *arguments):
        command = [*self.control.enter, self.workspace.programs / "vtctl"]
        return self.workspace.start(*command, "--server", self.address, *arguments)

    def vtctl(self, *arguments, code=0):
        return self.workspace.finish(self.start_vtctl(*arguments), code)

    def coordinator(self):
        return self.nodes.containers.get("vtrain-0")

    def await_coordinator(self, other_than=None):
        def listens():
            now = self.coordinator()
            if now in (None, other_than):
                return False
            # These tables are those of its own network namespace.
            tables = Path(f"/proc/{now.process.pid}/net").glob("tcp*")
            with contextlib.suppress(OSError):
                return any(re.search(rf":{self.port:04X} 0+:0000", t.read_text()) for t in tables)
            return False

        self.workspace.wait_until(listens)

    @contextlib.contextmanager
    def coordinator_away(self):
        """Its pod is deleted, as in an upgrade, and the next one comes only afterwards."""
        self.kubectl("scale", "statefulset/vtrain", "--replicas=0")
        self.workspace.wait_until(lambda: self.coordinator() is None)
        yield
        self.kubectl("scale", "statefulset/vtrain", "--replicas=1")
        self.await_coordinator()

    def pod(self, job, attempt, index):
        """Waits until it runs, and returns its name."""
        prefix = f"{job}-{attempt}-{index}-"
        [name] = self.workspace.wait_until(
            lambda: [name for name in list(self.nodes.containers) if name.startswith(prefix)]
        )
        return name

    def workers(self, pod):
        return psutil.Process(self.nodes.containers[pod].process.pid).children()

    @contextlib.contextmanager
    def frozen(self, pod):
        """Holds a job at one step, so that it cannot finish before a fault arrives."""
        [worker] = self.workers(pod)
        worker.send_signal(signal.SIGSTOP)
        yield
        worker.send_signal(signal.SIGCONT)

    def await_steps(self, job, attempt=1):
        """Waits until every worker of that attempt trains."""

        def trains(now):
            ranks = [r for r in now["ranks"] if r["activity"] != "ACTIVITY_STARTING"]
            training = ranks and len(ranks) == len(now["slots"]) and not now["waiting_reason"]
            return now["attempt"] == attempt and training and "last_step" in now

        return self.await_job(job, trains)

    def await_reason(self, job, text):
        return self.await_job(job, lambda now: text in now["waiting_reason"])

    def requeues(self, job, code=0):
        """Waits for the job's end, and returns why it went back to the queue each time."""
        changes = [e["state_changed"] for e in self.events(job, code) if "state_changed" in e]
        return [c["message"] for c in changes[1:] if c["state"] == "JOB_STATE_QUEUED"]

    def await_nothing_left(self):
        kinds = ("jobs", "pods", "secrets")
        self.workspace.wait_until(lambda: not any(self.objects(kind) for kind in kinds))
        self.workspace.wait_until(lambda: set(self.nodes.containers) <= {"vtrain-0"})

    def close(self):
        self.nodes.close()
        if self.proxy:
            self.proxy.close()


@pytest.fixture(scope="session")
def plane(cluster_tools, tmp_path_factory, certificate):
    with contextlib.closing(
        ControlPlane(cluster_tools, tmp_path_factory.mktemp("plane"), certificate)
    ) as opened:
        opened.start()
        yield opened


@pytest.fixture(scope="session")
def images(tmp_path_factory, build):
    folders = {"vtrain-worker-cpu": build / "bin"}
    contents = {
        "vtrain-coordinator": {"vt-server": "bin/vt-server"},
        "stand-in-worker": {"vt-keeper": "bin/vt-keeper", "vt-worker": "tests/stand_in_worker"},
    }
    for image, programs in contents.items():
        folders[image] = tmp_path_factory.mktemp(image)
        for name, source in programs.items():
            shutil.copy(build / source, folders[image] / name)
    return folders


@pytest.fixture
def release(plane, workspace, images):
    with contextlib.closing(Release(plane, workspace, images)) as opened:
        yield opened
