"""The parts of Grafana's dashboard JSON that vtrain uses."""

import itertools
import json
import string
from typing import Any

type Json = dict[str, Any]

GRID_WIDTH = 24
DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
HEIGHTS = {"stat": 4, "timeseries": 8, "table": 9}


def _panel(kind: str, title: str, description: str, queries: dict[str, str], **mode: Any) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": DATASOURCE,
        "targets": [
            {"refId": letter, "expr": query, "legendFormat": legend, **mode}
            for letter, (legend, query) in zip(
                string.ascii_uppercase, queries.items(), strict=False
            )
        ],
    }


def chart(
    title: str,
    description: str,
    unit: str,
    queries: dict[str, str],
    *,
    stacked: bool = False,
    from_zero: bool = True,
    repeat: str = "",
) -> Json:
    """`queries` are by legend. `repeat` names a variable, and gives each value its own chart."""
    style = {
        "fillOpacity": 50 if stacked else 0,
        "showPoints": "never",
        "stacking": {"mode": "normal" if stacked else "none", "group": "A"},
    }
    defaults = {"unit": unit, "color": {"mode": "palette-classic"}, "custom": style}
    legend = {"showLegend": not repeat, "displayMode": "list", "placement": "bottom", "calcs": []}
    return (
        _panel("timeseries", title, description, queries, range=True)
        | {
            "fieldConfig": {
                "defaults": defaults | ({"min": 0} if from_zero else {}),
                "overrides": [],
            }
        }
        | {"options": {"legend": legend, "tooltip": {"mode": "multi", "sort": "desc"}}}
        | ({"repeat": repeat, "repeatDirection": "h", "maxPerRow": 4} if repeat else {})
    )


def stat(title: str, description: str, unit: str, query: str, *, text: str = "") -> Json:
    """The last value in the time range, or else `text`, which is a legend."""
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"], "values": False},
        "textMode": "name" if text else "value",
        "colorMode": "none",
        "graphMode": "none",
        "justifyMode": "auto",
        "orientation": "auto",
        "wideLayout": True,
        "showPercentChange": False,
        "percentChangeColorMode": "standard",
    }
    return _panel("stat", title, description, {text or title: query}, range=True) | {
        "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
        "options": options,
    }


def table(
    title: str,
    description: str,
    rows: str,
    columns: dict[str, tuple[str, str]],
    links: dict[str, str],
) -> Json:
    """A row for each series of `rows`, with its labels, and columns of (unit, query).

    `links` gives an address for the cells of a label.
    """
    queries = {"rows": rows} | {name: query for name, (_, query) in columns.items()}
    panel = _panel("table", title, description, queries, instant=True, range=False, format="table")
    names = {f"Value #{t['refId']}": t["legendFormat"] for t in panel["targets"][1:]}
    settings: list[tuple[str, str, Any]] = [
        (name, "unit", unit) for name, (unit, _) in columns.items()
    ]
    settings += [(label, "links", [{"title": "Open", "url": url}]) for label, url in links.items()]
    overrides = [
        {"matcher": {"id": "byName", "options": name}, "properties": [{"id": key, "value": value}]}
        for name, key, value in settings
    ]
    organize = {"excludeByName": {"Time": True, "Value #A": True}, "renameByName": names}
    return panel | {
        "fieldConfig": {"defaults": {}, "overrides": overrides},
        "options": {"frameIndex": 0, "showHeader": True},
        "transformations": [
            {"id": "merge", "options": {}},
            {"id": "organize", "options": organize},
        ],
    }


def variable(name: str, title: str, series: str, label: str, *, many: bool = False) -> Json:
    """A choice among a label's values in the time range. With `many`, all are chosen at first."""
    return {
        "type": "query",
        "name": name,
        "label": title,
        "datasource": DATASOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,  # When the time range changes.
        "sort": 1,  # Alphabetically.
        "multi": many,
        "includeAll": many,
    } | ({"current": {"text": ["All"], "value": ["$__all"]}} if many else {})


def dashboard(
    uid: str, title: str, variables: list[Json], sections: dict[str, list[list[Json]]]
) -> Json:
    """Each section has a heading, and lines whose panels share the width evenly."""
    panels: list[Json] = []
    ids, top = itertools.count(1), 0
    for heading, lines in sections.items():
        row = {"type": "row", "title": heading, "collapsed": False, "panels": []}
        for line in [[row], *lines]:
            width, height = GRID_WIDTH // len(line), HEIGHTS.get(str(line[0]["type"]), 1)
            for place, panel in enumerate(line):
                position = {"x": place * width, "y": top, "w": width, "h": height}
                panels.append({"id": next(ids), "gridPos": position} | panel)
            top += height
    source = {"type": "datasource", "name": "datasource", "label": "Source", "query": "prometheus"}
    other_dashboards = {
        "type": "dashboards",
        "title": "vtrain",
        "tags": ["vtrain"],
        "icon": "external link",
        "tooltip": "",
        "asDropdown": False,
        "targetBlank": False,
        "includeVars": True,
        "keepTime": True,
    }
    return {
        "uid": uid,
        "title": title,
        "description": "Generated by vtrain's tools/dashboards.",
        "tags": ["vtrain"],
        "schemaVersion": 39,
        "graphTooltip": 1,  # One crosshair for all charts.
        "refresh": "30s",
        "time": {"from": "now-6h", "to": "now"},
        "links": [other_dashboards],
        "annotations": {"list": []},
        "templating": {"list": [source, *variables]},
        "panels": panels,
    }


def to_text(value: Any, depth: int = 0) -> str:
    """JSON with a line for each key of a panel, which keeps files and their diffs short."""
    if depth == 3 or not value or not isinstance(value, dict | list):
        return json.dumps(value)
    if isinstance(value, dict):
        brackets = "{}"
        items = [f"{json.dumps(key)}: {to_text(item, depth + 1)}" for key, item in value.items()]
    else:
        brackets, items = "[]", [to_text(item, depth + 1) for item in value]
    indent = "\n" + "  " * depth
    return brackets[0] + ",".join(f"{indent}  {item}" for item in items) + indent + brackets[1]
