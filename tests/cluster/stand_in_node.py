"""Takes the kubelet's place: it runs each pod's command as a process, and reports its status.

It has no containers. An image is a folder of programs, a volume is a folder whose path replaces
the mount's in arguments and variables, and all pods of a node have that node's address.
"""

import base64
import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

from control_plane import ApiError


@dataclass
class Node:
    address: str
    api_port: int
    enter: list[str] = field(default_factory=list)  # What puts a command in its network namespace.
    silent: bool = False  # As if cut off from the API server: its pods run on, unreported.


@dataclass
class Container:
    process: subprocess.Popen
    folder: Path
    kill_time: float | None = None  # Set once it has had SIGTERM.
    reason: str = ""

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class NotStartedError(Exception):
    """Has the reason and the message of a container that waits."""


def expand(text, variables):
    """Kubernetes' rule: $(NAME) is a variable if there is one, and $$ is $."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: "$" if found[0] == "$$" else variables.get(found[1], found[0]),
        text,
    )


class StandInNodes:
    def __init__(self, plane, namespace, folder, images):
        self.plane, self.folder, self.images = plane, folder, images
        self.core = f"/api/v1/namespaces/{namespace}"
        self.namespace = namespace
        self.nodes = {}
        self.containers = {}  # By the name of their pod, while they run.
        self.failure = None
        self.stopped = threading.Event()
        self.thread = threading.Thread(target=self._run)
        self.thread.start()

    def add(self, name, node, labels, capacity):
        self.nodes[name] = node
        status = {"capacity": capacity | {"pods": "10"}, "allocatable": capacity | {"pods": "10"}}
        body = {"metadata": {"name": name, "labels": labels}, "status": status}
        self.plane.call("POST", "/api/v1/nodes", body)

    def new_token(self, account):
        path = f"{self.core}/serviceaccounts/{account}/token"
        return self.plane.call("POST", path, {"spec": {}})["status"]["token"]

    def close(self):
        self.stopped.set()
        self.thread.join()
        for container in self.containers.values():
            container.kill()
        assert self.failure is None

    def _run(self):
        try:
            while not self.stopped.wait(0.1):
                pods = self.plane.call("GET", f"{self.core}/pods")["items"]
                for pod in pods:
                    self._sync_if_ours(pod)
                uids = {pod["metadata"]["uid"] for pod in pods}
                for name in [n for n, c in self.containers.items() if c.folder.name not in uids]:
                    self.containers.pop(name).kill()
        except Exception as error:
            self.failure = error
            raise

    def _sync_if_ours(self, pod):
        node = self.nodes.get(pod["spec"].get("nodeName"))
        try:
            if node and not node.silent:
                self._sync(pod, node)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def _sync(self, pod, node):
        about = pod["metadata"]
        container = self.containers.get(about["name"])
        deleted = "deletionTimestamp" in about
        if container and container.folder.name != about["uid"]:
            return
        if container and container.process.poll() is not None:
            self._report_exit(pod, self.containers.pop(about["name"]))
        elif container and deleted:
            if container.kill_time is None:
                container.process.terminate()
                # Like a kubelet, it does not heed a second deletion's shorter grace.
                container.kill_time = time.monotonic() + about["deletionGracePeriodSeconds"]
            if time.monotonic() >= container.kill_time:
                container.kill()
        elif not container:
            self._sync_idle(pod, node, deleted)

    def _sync_idle(self, pod, node, deleted):
        about = pod["metadata"]
        ended = pod["status"]["phase"] in ("Succeeded", "Failed")
        if deleted and ended:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": about["uid"]}}
            self.plane.call("DELETE", f"{self.core}/pods/{about['name']}", options)
        elif deleted:
            self._report(pod, "Failed", {"waiting": {"reason": "ContainerCreating"}})
        elif not ended:
            try:
                self.containers[about["name"]] = self._start(pod, node)
                self._report(pod, "Running", {"running": {}}, podIP=node.address)
            except NotStartedError as error:
                waiting = dict(zip(("reason", "message"), error.args, strict=True))
                self._report(pod, "Pending", {"waiting": waiting})

    def _report(self, pod, phase, state, **more):
        [spec] = pod["spec"]["containers"]
        [known] = pod["status"].get("containerStatuses", [{}])
        if (pod["status"]["phase"], known.get("state")) == (phase, state):
            return
        status = {"name": spec["name"], "image": spec["image"], "state": state}
        body = {"status": {"phase": phase, "containerStatuses": [status], **more}}
        self.plane.call("PATCH", f"{self.core}/pods/{pod['metadata']['name']}/status", body)

    def _report_exit(self, pod, container):
        container.kill()
        if pod["spec"]["restartPolicy"] == "Always" and "deletionTimestamp" not in pod["metadata"]:
            return
        code = container.process.returncode
        terminated = {
            "exitCode": 128 - code if code < 0 else code,
            "reason": container.reason or ("Error" if code else "Completed"),
            "message": (container.folder / "termination-log").read_text()[-4096:],
        }
        self._report(pod, "Failed" if code else "Succeeded", {"terminated": terminated})

    def _start(self, pod, node):
        [spec] = pod["spec"]["containers"]
        programs = self.images.get(spec["image"].partition(":")[0])
        if programs is None:
            raise NotStartedError("ImagePullBackOff", f'Back-off pulling image "{spec["image"]}"')
        variables = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(node.api_port),
        }
        for variable in spec.get("env", []):
            variables[variable["name"]] = self._value(variable, variables, pod, node)
        folder = self.folder / pod["metadata"]["uid"]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "termination-log").touch()
        places = {spec["terminationMessagePath"]: folder / "termination-log"}
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        for mount in spec["volumeMounts"]:
            places[mount["mountPath"]] = self._mount(volumes[mount["name"]], pod, folder)
        # The pod's own interfaces are the node's one address.
        places["0.0.0.0"] = node.address
        pattern = "|".join(map(re.escape, sorted(places, key=len, reverse=True)))

        def on_host(text):
            return re.sub(rf"(^|=)({pattern})", lambda at: f"{at[1]}{places[at[2]]}", text, count=1)

        program, *arguments = (expand(word, variables) for word in spec["command"] + spec["args"])
        process = subprocess.Popen(
            [*node.enter, programs / program, *map(on_host, arguments)],
            env={name: on_host(value) for name, value in variables.items()},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
        return Container(process, folder)

    def _value(self, variable, earlier, pod, node):
        source = variable.get("valueFrom", {})
        if reference := source.get("secretKeyRef"):
            return self._files("secrets", reference["name"])[reference["key"]]
        if path := source.get("fieldRef", {}).get("fieldPath"):
            if entry := re.fullmatch(r"metadata\.(\w+)\['(.*)'\]", path):
                return pod["metadata"][entry[1]][entry[2]]
            return {"status.podIP": node.address}[path]
        return expand(variable.get("value", ""), earlier)

    def _files(self, kind, name):
        try:
            data = self.plane.call("GET", f"{self.core}/{kind}/{name}")["data"]
        except ApiError as error:
            message = f'{kind[:-1]} "{name}" not found'
            raise NotStartedError("CreateContainerConfigError", message) from error
        if kind == "configmaps":
            return data
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    def _mount(self, volume, pod, folder):
        if claim := volume.get("persistentVolumeClaim"):
            bound = self.plane.call(
                "GET", f"{self.core}/persistentvolumeclaims/{claim['claimName']}"
            )
            path = f"/api/v1/persistentvolumes/{bound['spec']['volumeName']}"
            return self.plane.call("GET", path)["spec"]["hostPath"]["path"]
        files = {}
        if "secret" in volume:
            files = self._files("secrets", volume["secret"]["secretName"])
        elif "configMap" in volume:
            files = self._files("configmaps", volume["configMap"]["name"])
        elif "projected" in volume:  # The one that the API server adds for a service account.
            files = self._files("configmaps", "kube-root-ca.crt")
            token = self.new_token(pod["spec"]["serviceAccountName"])
            files |= {"token": token, "namespace": self.namespace}
        else:
            assert "emptyDir" in volume
        (place := folder / volume["name"]).mkdir(exist_ok=True)
        for name, text in files.items():
            (place / name).write_text(text)
        return place
