"""The Compose files, as far as they can be checked without a Docker engine."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture
def settings(workspace):
    return {
        "VT_ROOT": str(workspace.folder),
        "VT_HOME": str(workspace.folder / "home"),
        "VT_USER": "1000:1000",
        "GRAFANA_PASSWORD": "for this test",
    }


@pytest.fixture
def compose(cluster_tools, tmp_path):
    def config(settings, *more_files):
        files = [f"--file={DEPLOY / 'docker' / name}" for name in ("compose.yaml", *more_files)]
        (tmp_path / "empty.env").touch()
        command = [cluster_tools / "docker-compose", f"--env-file={tmp_path}/empty.env", *files]
        command += ["config", "--format=json"]
        return subprocess.run(command, env=settings, capture_output=True, text=True, check=False)

    return config


def services_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


def on_host(service, text):
    """Replaces a path in the container by the one that is mounted there."""
    for mount in service["volumes"]:
        if mount["type"] == "bind" and mount["target"] in text:
            return text.replace(mount["target"], mount["source"])
    return text


def test_no_setting_has_a_default(compose, settings):
    for name in settings:
        result = compose({key: text for key, text in settings.items() if key != name})
        assert result.returncode != 0
        assert name in result.stderr


@pytest.mark.parametrize("more_files", [(), ("compose.gpu.yaml",)])
def test_ports_are_on_loopback(compose, settings, more_files):
    services = services_of(compose(settings, *more_files))
    assert {port["host_ip"] for s in services.values() for port in s["ports"]} == {"127.0.0.1"}
    build = services["vtrain"]["build"]
    assert build["target"] == ("worker-cuda" if more_files else "worker-cpu")


def test_grafana_finds_prometheus_and_prometheus_the_coordinator(compose, settings):
    services = services_of(compose(settings))

    def read(service, path):
        return yaml.safe_load(Path(on_host(services[service], path)).read_text())

    [source] = read("grafana", "/etc/grafana/provisioning/datasources/prometheus.yaml")[
        "datasources"
    ]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    [provider] = read("grafana", "/etc/grafana/provisioning/dashboards/vtrain.yaml")["providers"]
    assert read("grafana", provider["options"]["path"] + "/job.json")["uid"] == "vtrain-job"
    config = read("prometheus", services["prometheus"]["command"][0].partition("=")[2])
    assert config["global"]["scrape_interval"] == source["jsonData"]["timeInterval"]
    [target] = config["scrape_configs"][0]["static_configs"][0]["targets"]
    assert target.replace("vtrain", "--metrics-listen=0.0.0.0") in services["vtrain"]["command"]


def test_the_coordinators_command_serves_only_with_a_token(
    compose, settings, workspace, certificate
):
    service = services_of(compose(settings))["vtrain"]
    home = shutil.copytree(certificate, settings["VT_HOME"])
    adding = workspace.start("vt-server", "token", "add", "ann", f"--tokens={home}/tokens")
    (workspace.folder / "token").write_text(workspace.finish(adding).stdout)
    flags = [
        re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", on_host(service, f)) for f in service["command"]
    ]
    server = workspace.start(*service["entrypoint"], *flags, stderr=None)
    address = re.search(r"listening on (\S+)", server.stdout.readline())[1]
    client = ["--server", address, f"--ca-file={home}/cert.pem"]
    assert "token" in workspace.vtctl(*client, "list", code=1).stderr
    workspace.vtctl(*client, "--token-file=token", "list")
