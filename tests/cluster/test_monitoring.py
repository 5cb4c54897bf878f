"""A real Prometheus scrapes a real job, and answers the dashboards' queries."""

import itertools
import json
import math
import os
import re
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import psutil
import pytest
from e2e.conftest import PATIENCE_SECONDS
from e2e.test_service import ENDLESS, scrape, value

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "deploy/prometheus/alerts.yaml"
DASHBOARDS = {
    name: json.loads((ROOT / f"deploy/grafana/dashboards/{name}.json").read_text())
    for name in ("cluster", "job")
}


@pytest.fixture
def promtool(build):
    if not os.environ["VT_PROMTOOL"]:
        pytest.skip("promtool is not on PATH, and there is no apt to fetch it with")

    def run(*arguments, text=""):
        command = [os.environ["VT_PROMTOOL"], *arguments]
        result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr

    return run


class Prometheus:
    def __init__(self, server, cluster_tools):
        workspace = server.workspace
        target = urllib.parse.urlsplit(server.metrics_url).netloc
        config = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "1s"},
            "rule_files": [str(ALERTS)],
            "scrape_configs": [{"job_name": "vtrain", "static_configs": [{"targets": [target]}]}],
        }
        (workspace.folder / "prometheus.yml").write_text(json.dumps(config))
        log = workspace.folder / "prometheus.log"
        with log.open("w") as file:
            program = cluster_tools / "prometheus"
            process = workspace.start(program, "--web.listen-address=127.0.0.1:0", stderr=file)
        workspace.wait_until(lambda: "Server is ready" in log.read_text())
        [self.port] = {
            c.laddr.port for c in psutil.Process(process.pid).net_connections() if not c.raddr
        }
        workspace.wait_until(lambda: self.get("query", query="vtrain_slots")["result"])

    def get(self, path, **parameters):
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as response:
            return json.load(response)["data"]

    def labels_with_data(self, query):
        """Those of the first series that has a finite value, or None."""
        for series in self.get("query", query=query)["result"]:
            if math.isfinite(float(series["value"][1])):
                return series["metric"]
        return None

    def choices(self, dashboard):
        """Each variable's values, as Grafana finds them."""
        chosen = {"__rate_interval": ["1m"]}
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            match = {"match[]": fill(series, chosen)}
            chosen[variable["name"]] = self.get(f"label/{label}/values", **match)
        return chosen

    def empty_panels(self, gpu):
        """The queries that lack data, or a label that their legend names."""
        empty = []
        for dashboard in DASHBOARDS.values():
            chosen = self.choices(dashboard)
            targets = [t for panel in dashboard["panels"] for t in panel.get("targets", [])]
            for target in (t for t in targets if ("_gpu_" in t["expr"]) == gpu):
                labels = self.labels_with_data(fill(target["expr"], chosen))
                named = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
                if labels is None or not named <= labels.keys():
                    empty.append(target["expr"])
        return empty

    def await_panels(self, gpu):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while empty := self.empty_panels(gpu):
            assert time.monotonic() < deadline, empty
            time.sleep(0.5)


def fill(query, chosen):
    return re.sub(r"\$(\w+)", lambda found: "|".join(chosen[found[1]]), query)


def test_every_panel_shows_a_real_job(workspace, server, cluster_tools, promtool):
    prometheus = Prometheus(server, cluster_tools)
    server.vtctl("get", "no-such-job", code=1)
    job = server.submit(ENDLESS, 'name=a "name"\\ of ' + "€" * 200)
    prometheus.await_panels(gpu=False)

    chosen = prometheus.choices(DASHBOARDS["job"])
    assert chosen["job_id"] == [job]
    assert "kl" in chosen["term"]
    assert not {"lr", "forward_seconds"} & set(chosen["term"])
    assert "val/psnr" in chosen["score"]
    [group] = prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert value(scrape(server), "vtrain_rank_replaced_clips_total", rank="1") == 0
    assert value(scrape(server), "vtrain_job_activity_seconds_total", activity="saving") > 0
    # The rules' own tests make up their series, and would not notice a wrong name.
    exported = {sample.name for sample in scrape(server)}
    assert set(re.findall(r"(?<!:)\bvtrain_\w+", ALERTS.read_text())) <= exported
    documented = set(re.findall(r"`(vtrain_\w+)`", (ROOT / "docs/monitoring.md").read_text()))
    families = set(re.findall(r"^# TYPE (vtrain_\w+)", server.scrape_text(), re.MULTILINE))
    assert families == {name for name in documented if "_gpu_" not in name}
    promtool("check", "metrics", text=server.scrape_text())


def test_each_rank_reads_its_own_gpu(workspace, start_server, cluster_tools, promtool):
    drivers = str(workspace.build / "tests/nvml")
    workspace.use_stand_in_worker(LD_LIBRARY_PATH=drivers, CUDA_VISIBLE_DEVICES="3,1")
    server = start_server()
    server.submit(ENDLESS)
    Prometheus(server, cluster_tools).await_panels(gpu=True)

    workspace.wait_until(lambda: server.scrape_text().count('gpu_model="Imaginary"') == 2)
    samples = scrape(server)
    for rank, uuid, number in (("0", "GPU-d", 4), ("1", "GPU-b", 2)):
        assert value(samples, "vtrain_rank_info", rank=rank, gpu_uuid=uuid) == 1
        assert value(samples, "vtrain_rank_gpu_memory_used_bytes", rank=rank) == number << 30
        assert value(samples, "vtrain_rank_gpu_utilization_ratio", rank=rank) == number / 5
    power = {s.labels["rank"]: s.value for s in samples if s.name == "vtrain_rank_gpu_power_watts"}
    assert power == {"1": 200}
    promtool("check", "metrics", text=server.scrape_text())


def test_goodput_agrees_with_the_run_folder_after_crashes(workspace, server):
    job = server.submit(ENDLESS, "checkpoint.every=0", "eval.every=0")

    def step():
        return (server.get(job).get("last_step") or {"step": 0})["step"]

    workspace.wait_until(step)
    server.vtctl("save", job)
    saved = server.await_job(job, lambda now: now.get("last_checkpoint"))["last_checkpoint"]["step"]
    workspace.wait_until(lambda: step() > saved + 2)
    server.kill()
    workspace.worker(1).kill()
    server.start()
    server.await_job(
        job, lambda now: now["attempt"] == 2 and any(r["timed_steps"] != "0" for r in now["ranks"])
    )
    server.vtctl("cancel", job)
    taken = [e["step"]["step_seconds"] for e in server.events(job, code=1) if "step" in e]

    samples = scrape(server)
    kept = sum(line["step_seconds"] for line in workspace.metrics() if "loss" in line)
    lost = value(samples, "vtrain_job_lost_seconds_total", reason="restart")
    assert value(samples, "vtrain_job_kept_seconds") == pytest.approx(kept)
    assert lost == pytest.approx(sum(taken) - kept)
    assert lost > 0
    assert value(samples, "vtrain_job_steps_total") == len(taken)


def test_ranks_count_the_clips_that_they_replace(workspace, start_server):
    workspace.fault("crash a.mp4 --rank=")
    server = start_server()
    server.submit(ENDLESS, "data.cache_megabytes=0", "data.max_bad_share=0.9")
    name = "vtrain_rank_replaced_clips_total"
    workspace.wait_until(lambda: any(s.value > 0 for s in scrape(server) if s.name == name))


def test_alerts_fire_when_they_should(promtool):
    promtool("check", "config", ROOT / "deploy/prometheus/prometheus.yaml")
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_fills_its_grid_and_explains_its_panels(name):
    panels = DASHBOARDS[name]["panels"]
    cells = [
        cell
        for at in (panel["gridPos"] for panel in panels)
        for cell in itertools.product(
            range(at["y"], at["y"] + at["h"]), range(at["x"], at["x"] + at["w"])
        )
    ]
    assert sorted(cells) == list(itertools.product(range(len(cells) // 24), range(24)))
    assert len({panel["id"] for panel in panels}) == len(panels)
    assert all(panel["description"] for panel in panels if panel["type"] != "row")
