"""What the chart makes, as a real API server judges it. test_kubernetes.py runs jobs on it."""

import base64
import json
import os
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
import yaml
from release import CHART

EVERYTHING = {
    "monitoring": {
        part: {"enabled": True} for part in ("serviceMonitor", "prometheusRule", "dashboards")
    },
    "networkPolicy": {"clients": [{"namespaceSelector": {"matchLabels": {"team": "video"}}}]},
    "workers": {
        "kueueQueue": "research",
        "resources": {"limits": {"rdma/hca": 1}},
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "mounts": [{"name": "scratch", "mountPath": "/scratch"}],
        "nodeSelector": {"gpu": "h100"},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "podSpec": {"dnsPolicy": "Default"},
    },
}


@pytest.fixture
def helm(plane):
    def run(*command, values=None, code=0):
        return plane.run("helm", *command, CHART, "-f", "-", stdin=json.dumps(values), code=code)

    return run


@pytest.fixture
def made(helm):
    text = helm("template", "-n", "default", "ml", values=EVERYTHING).stdout
    return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(text) if o}


def selects(selector, labels):
    return selector["matchLabels"].items() <= labels.items()


def test_the_api_server_takes_every_object_and_the_operators_additions(made, helm, plane):
    helm("lint", "--strict", values=EVERYTHING)
    job = json.loads(made["ConfigMap", "ml-vtrain-job"]["data"]["job.json"])
    pod = job["spec"]["template"]["spec"]
    [worker] = pod["containers"]
    assert job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "research"
    assert (pod["nodeSelector"], pod["dnsPolicy"]) == ({"gpu": "h100"}, "Default")
    assert pod["tolerations"] == EVERYTHING["workers"]["tolerations"]
    assert worker["resources"]["limits"] == {"rdma/hca": 1, "memory": "32Gi"}
    assert "fsGroup" not in pod["securityContext"]
    assert pod["securityContext"]["supplementalGroups"] == [65532]
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in worker["volumeMounts"]}
    assert set(mounted) == {"/dev/shm", "/tmp", "/shared", "/scratch"}
    assert mounted["/dev/shm"]["emptyDir"]["medium"] == "Memory"
    assert pod["terminationGracePeriodSeconds"] == 600

    job |= {"apiVersion": "batch/v1", "kind": "Job"}
    job["metadata"]["name"], pod["restartPolicy"] = "job", "Never"
    built_in = [o for o in made.values() if "coreos" not in o["apiVersion"]]
    objects = json.dumps({"apiVersion": "v1", "kind": "List", "items": [job, *built_in]})
    plane.run("kubectl", "create", "--dry-run=server", "--validate=strict", "-f-", stdin=objects)


def test_policies_and_services_select_the_pods_that_they_mean(made):
    job = json.loads(made["ConfigMap", "ml-vtrain-job"]["data"]["job.json"])
    worker = job["spec"]["template"]["metadata"]["labels"]
    coordinator = made["StatefulSet", "ml-vtrain"]["spec"]["template"]["metadata"]["labels"]
    workers = made["NetworkPolicy", "ml-vtrain-workers"]["spec"]
    [[peer]] = [rule["from"] for rule in workers["ingress"]]
    for selector in (workers["podSelector"], peer["podSelector"]):
        assert selects(selector, worker)
        assert not selects(selector, coordinator)
    own = made["NetworkPolicy", "ml-vtrain"]["spec"]
    assert selects(own["podSelector"], coordinator)
    assert own["ingress"][0]["from"] == [peer, *EVERYTHING["networkPolicy"]["clients"]]

    services = {name: o for (kind, name), o in made.items() if kind == "Service"}
    assert all(service["spec"]["selector"] == coordinator for service in services.values())
    monitor = made["ServiceMonitor", "ml-vtrain"]["spec"]
    [scraped] = [
        s for s in services.values() if selects(monitor["selector"], s["metadata"]["labels"])
    ]
    assert scraped["spec"]["ports"][0]["name"] == monitor["endpoints"][0]["port"]


def test_the_charts_images_are_of_the_programs_version(made, workspace):
    version = workspace.finish(workspace.start("vt-server", "--version")).stdout.split()[-1]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    [container] = made["StatefulSet", "ml-vtrain"]["spec"]["template"]["spec"]["containers"]
    assert container["image"] == f"vtrain-coordinator:{version}"


@pytest.mark.parametrize(
    ("resources", "limit"),
    [({"requests": {"memory": "5Gi"}}, "5Gi"), ({"limits": {"memory": "40Gi"}}, "40Gi")],
)
def test_the_memory_limit_is_the_request_unless_it_is_set(helm, resources, limit):
    values = {"workers": {"resources": resources}}
    text = helm("template", "ml", "-s", "templates/job-template.yaml", values=values).stdout
    job = json.loads(yaml.safe_load(text)["data"]["job.json"])
    [worker] = job["spec"]["template"]["spec"]["containers"]
    assert worker["resources"]["limits"] == {"memory": limit}


@pytest.mark.parametrize(
    ("host", "entry"),
    [("train.example", "DNS:train.example"), ("192.0.2.7", "IP Address:192.0.2.7")],
)
def test_the_certificate_names_the_advertised_host(helm, host, entry):
    values = {"coordinator": {"advertise": f"{host}:7070"}, "tls": {"addresses": ["192.0.2.9"]}}
    text = helm("template", "ml", "-s", "templates/tls.yaml", values=values).stdout
    [own] = [o["data"] for o in yaml.safe_load_all(text) if "ca.crt" in o["data"]]
    openssl = Path(os.environ["VT_TOOLCHAIN"]) / "bin/openssl"
    command = [openssl, "x509", "-noout", "-ext", "subjectAltName"]
    names = subprocess.check_output(command, input=base64.b64decode(own["tls.crt"])).decode()
    assert {entry, "IP Address:192.0.2.9"} <= set(names.splitlines()[1].strip().split(", "))


def test_dashboards_and_alerts_are_the_projects_own_files(made):
    deploy = CHART.parents[1]
    boards = list((deploy / "grafana/dashboards").glob("*.json"))
    assert boards
    for board in boards:
        data = made["ConfigMap", f"ml-vtrain-board-{board.stem}"]["data"]
        assert data == {f"vtrain-{board.name}": board.read_text()}
    alerts = yaml.safe_load((deploy / "prometheus/alerts.yaml").read_text())
    assert made["PrometheusRule", "ml-vtrain"]["spec"] == alerts


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"worker": {}}, "'worker' not allowed"),
        ({"workers": {"perPod": 0}}, "/workers/perPod"),
        ({"storage": {"roots": []}}, "/storage/roots"),
        ({"auth": {"tokens": ["vt_secret ann user"]}}, "/auth/tokens"),
        ({"workers": {"podSpec": {"containers": []}}}, "workers.podSpec.containers"),
        ({"tls": {"existingSecret": "mine", "names": ["a"]}}, "no effect"),
    ],
)
def test_a_mistake_in_the_values_is_named(helm, values, words):
    assert words in helm("template", "ml", values=values, code=1).stderr


def test_the_accounts_may_do_only_their_work_and_the_certificate_names_the_service(release):
    release.install()

    def rights(account):
        user = f"--as=system:serviceaccount:{release.namespace}:{account}"
        lines = release.kubectl("auth", "can-i", "--list", "--no-headers", user).stdout.splitlines()
        rows = [line for line in lines if not line.startswith((" ", "selfsubject"))]
        return {row.split()[0]: set(row.rpartition("[")[2].rstrip("] ").split()) for row in rows}

    assert rights("vtrain-worker") == {}
    assert rights("vtrain") == {
        "jobs.batch": {"create", "list", "watch", "delete"},
        "pods": {"list", "watch", "delete"},
        "secrets": {"create"},
        "events": {"list"},
    }
    tls = ssl.create_default_context(cadata=release.secret("vtrain-tls")["ca.crt"])
    tls.set_alpn_protocols(["h2"])
    with socket.create_connection((release.control.address, release.port)) as plain:
        tls.wrap_socket(plain, server_hostname=f"vtrain.{release.namespace}.svc").close()
    del release.workspace.environment["VT_TOKEN"]
    assert "wants a token" in release.vtctl("list", code=1).stderr
