"""A real Kubernetes control plane on loopback: etcd, the API server, controllers and scheduler."""

import http.client
import json
import secrets
import socket
import ssl
import subprocess

from e2e.conftest import PATIENCE_SECONDS, Workspace

CONTROLLERS = (
    "job,statefulset,garbagecollector,resourcequota,serviceaccount,root-ca-cert-publisher,"
    "persistentvolume-binder"
)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class ApiError(Exception):
    def __init__(self, status, text):
        super().__init__(f"{status}: {text}")
        self.status = status


class ControlPlane:
    def __init__(self, tools, folder, certificate):
        self.tools, self.folder = tools, folder
        self.certificate, self.key = certificate / "cert.pem", certificate / "key.pem"
        self.tls = ssl.create_default_context(cafile=self.certificate)
        self.port = free_port()
        self.token = secrets.token_hex(16)
        self.kubeconfig = folder / "kubeconfig"
        # With nothing of the caller's, no tool can find another cluster.
        self.environment = {"HOME": str(folder), "KUBECONFIG": str(self.kubeconfig)}
        self.processes = []

    def start(self):
        self._write_credentials()
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            f"--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} "
            f"--listen-peer-urls={peer} --initial-advertise-peer-urls={peer} "
            f"--initial-cluster=default={peer}",
        )
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd} --bind-address=127.0.0.1 --secure-port={self.port} "
            "--advertise-address=127.0.0.1 --endpoint-reconciler-type=none "
            "--service-cluster-ip-range=10.96.0.0/16 --authorization-mode=RBAC "
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement "
            "--disable-admission-plugins=TaintNodesByCondition "
            "--token-auth-file=tokens.csv --service-account-issuer=vtrain-test",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            f"--service-account-key-file={self.certificate}",
            f"--service-account-signing-key-file={self.key}",
        )
        Workspace.wait_until(self._is_ready)
        client = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false"
        self._start("kube-scheduler", client)
        self._start(
            "kube-controller-manager",
            f"{client} --controllers={CONTROLLERS} --kube-api-qps=200",
            f"--root-ca-file={self.certificate}",
        )

    def _write_credentials(self):
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority": str(self.certificate),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        self.kubeconfig.write_text(json.dumps(config))
        self.kubeconfig.chmod(0o600)

    def _start(self, program, flags, *more):
        command = [self.tools / program, *flags.split(), *more]
        with (self.folder / f"{program}.log").open("w") as log:
            self.processes.append(
                subprocess.Popen(
                    command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
                )
            )

    def _is_ready(self):
        assert all(p.poll() is None for p in self.processes), f"see the logs in {self.folder}"
        try:
            return self.call("GET", "/readyz") == "ok"
        except (OSError, ApiError):
            return False

    def connect(self):
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls)

    def call(self, method, path, body=None):
        """As the cluster's administrator."""
        kind = "strategic-merge-patch+json" if method == "PATCH" else "json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": f"application/{kind}"}
        connection = self.connect()
        try:
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            text = reply.read().decode()
        finally:
            connection.close()
        if reply.status >= 300:
            raise ApiError(reply.status, text)
        return json.loads(text) if text.startswith("{") else text

    def run(self, program, *arguments, stdin=None, code=0):
        """Runs helm or kubectl."""
        result = subprocess.run(
            [self.tools / program, *arguments],
            input=stdin,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=False,
        )
        assert result.returncode == code, result.stderr
        return result

    def close(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()
