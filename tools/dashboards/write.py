"""Writes deploy/grafana/dashboards. With --check, fails if they are not current."""

import sys
from pathlib import Path

from cluster_dashboard import CLUSTER_DASHBOARD
from grafana import to_text
from job_dashboard import JOB_DASHBOARD

FOLDER = Path(__file__).resolve().parents[2] / "deploy/grafana/dashboards"

if __name__ == "__main__":
    for name, dashboard in {"cluster": CLUSTER_DASHBOARD, "job": JOB_DASHBOARD}.items():
        path, text = FOLDER / f"{name}.json", to_text(dashboard) + "\n"
        if sys.argv[1:] != ["--check"]:
            path.write_text(text)
        elif path.read_text() != text:
            sys.exit(f"{path} is not current; run ./dev lint --fix")
